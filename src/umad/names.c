// SPDX-License-Identifier: BSD-2-Clause
/* The words for classes, methods, attributes and statuses. Programs print and compare them. */
#include <infiniband/umad_cm.h>
#include <infiniband/umad_str.h>

#include "mgmt/mad.h"

struct name {
	unsigned int number;
	const char *text;
};

/* The misspelling of the last is rdma-core's. */
static const struct name classes[] = {
	{ UMAD_CLASS_SUBN_LID_ROUTED, "Subn" },
	{ UMAD_CLASS_SUBN_DIRECTED_ROUTE, "Subn" },
	{ UMAD_CLASS_SUBN_ADM, "SubnAdm" },
	{ UMAD_CLASS_PERF_MGMT, "Perf" },
	{ UMAD_CLASS_BM, "BM" },
	{ UMAD_CLASS_DEVICE_MGMT, "DevMgt" },
	{ UMAD_CLASS_CM, "ComMgt" },
	{ UMAD_CLASS_SNMP, "SNMP" },
	{ UMAD_CLASS_DEVICE_ADM, "DevAdm" },
	{ UMAD_CLASS_BOOT_MGMT, "BootMgt" },
	{ UMAD_CLASS_BIS, "BIS" },
	{ UMAD_CLASS_CONG_MGMT, "CongestionManagment" },
	{ 0 },
};

static const struct name methods[] = {
	{ UMAD_METHOD_GET, "Get" },
	{ UMAD_METHOD_SET, "Set" },
	{ UMAD_METHOD_GET_RESP, "GetResp" },
	{ UMAD_METHOD_SEND, "Send" },
	{ UMAD_METHOD_TRAP, "Trap" },
	{ UMAD_METHOD_REPORT, "Report" },
	{ UMAD_METHOD_REPORT_RESP, "ReportResp" },
	{ UMAD_METHOD_TRAP_REPRESS, "TrapRepress" },
	{ 0 },
};

static const struct name sa_methods[] = {
	{ UMAD_SA_METHOD_GET_TABLE, "GetTable" },
	{ UMAD_SA_METHOD_GET_TABLE_RESP, "GetTableResp" },
	{ UMAD_SA_METHOD_DELETE, "Delete" },
	{ UMAD_SA_METHOD_DELETE_RESP, "DeleteResp" },
	{ UMAD_SA_METHOD_GET_MULTI, "GetMulti" },
	{ UMAD_SA_METHOD_GET_MULTI_RESP, "GetMultiResp" },
	{ UMAD_SA_METHOD_GET_TRACE_TABLE, "GetTraceTable" },
	{ 0 },
};

static const struct name statuses[] = {
	{ UMAD_STATUS_BAD_VERSION, "Bad Version" },
	{ UMAD_STATUS_METHOD_NOT_SUPPORTED, "Method not supported" },
	{ UMAD_STATUS_ATTR_NOT_SUPPORTED, "Method/Attribute combo not supported" },
	{ UMAD_STATUS_INVALID_ATTR_VALUE, "Invalid attribute/modifier field" },
	{ 0 },
};

static const struct name sa_statuses[] = {
	{ UMAD_SA_STATUS_SUCCESS, "Success" },
	{ UMAD_SA_STATUS_NO_RESOURCES, "No Resources" },
	{ UMAD_SA_STATUS_REQ_INVALID, "Request Invalid" },
	{ UMAD_SA_STATUS_NO_RECORDS, "No Records" },
	{ UMAD_SA_STATUS_TOO_MANY_RECORDS, "Too Many Records" },
	{ UMAD_SA_STATUS_INVALID_GID, "Invalid GID" },
	{ UMAD_SA_STATUS_INSUF_COMPS, "Insufficient Components" },
	{ UMAD_SA_STATUS_REQ_DENIED, "Request Denied" },
	{ UMAD_SA_STATUS_PRI_SUGGESTED, "Priority Suggested" },
	{ 0 },
};

static const struct name attributes[] = {
	{ UMAD_ATTR_CLASS_PORT_INFO, "Class Port Info" },
	{ UMAD_ATTR_NOTICE, "Notice" },
	{ UMAD_ATTR_INFORM_INFO, "Inform Info" },
	{ 0 },
};

static const struct name sm_attributes[] = {
	{ UMAD_SM_ATTR_NODE_DESC, "NodeDescription" },
	{ UMAD_SM_ATTR_NODE_INFO, "NodeInfo" },
	{ UMAD_SM_ATTR_SWITCH_INFO, "SwitchInfo" },
	{ UMAD_SM_ATTR_GUID_INFO, "GUIDInfo" },
	{ UMAD_SM_ATTR_PORT_INFO, "PortInfo" },
	{ UMAD_SM_ATTR_PKEY_TABLE, "P_KeyTable" },
	{ UMAD_SM_ATTR_SLVL_TABLE, "SLtoVLMappingTable" },
	{ UMAD_SM_ATTR_VL_ARB_TABLE, "VLArbitrationTable" },
	{ UMAD_SM_ATTR_LINEAR_FT, "LinearForwardingTable" },
	{ UMAD_SM_ATTR_RANDOM_FT, "RandomForwardingTable" },
	{ UMAD_SM_ATTR_MCAST_FT, "MulticastForwardingTable" },
	{ UMAD_SM_ATTR_LINK_SPD_WIDTH_TABLE, "LinkSpeedWidthPairsTable" },
	{ UMAD_SM_ATTR_VENDOR_MADS_TABLE, "VendorSpecificMadsTable" },
	{ UMAD_SM_ATTR_HIERARCHY_INFO, "HierarchyInfo" },
	{ UMAD_SM_ATTR_SM_INFO, "SMInfo" },
	{ UMAD_SM_ATTR_VENDOR_DIAG, "VendorDiag" },
	{ UMAD_SM_ATTR_LED_INFO, "LedInfo" },
	{ UMAD_SM_ATTR_CABLE_INFO, "CableInfo" },
	{ UMAD_SM_ATTR_PORT_INFO_EXT, "PortInfoExtended" },
	{ 0 },
};

static const struct name sa_attributes[] = {
	{ UMAD_SA_ATTR_NODE_REC, "NodeRecord" },
	{ UMAD_SA_ATTR_PORT_INFO_REC, "PortInfoRecord" },
	{ UMAD_SA_ATTR_SLVL_REC, "SLtoVLMappingTableRecord" },
	{ UMAD_SA_ATTR_SWITCH_INFO_REC, "SwitchInfoRecord" },
	{ UMAD_SA_ATTR_LINEAR_FT_REC, "LinearForwardingTableRecord" },
	{ UMAD_SA_ATTR_RANDOM_FT_REC, "RandomForwardingTableRecord" },
	{ UMAD_SA_ATTR_MCAST_FT_REC, "MulticastForwardingTableRecord" },
	{ UMAD_SA_ATTR_SM_INFO_REC, "SMInfoRecord" },
	{ UMAD_SA_ATTR_LINK_SPD_WIDTH_TABLE_REC, "LinkSpeedWidthPairsTableRecord" },
	{ UMAD_SA_ATTR_LINK_REC, "LinkRecord" },
	{ UMAD_SA_ATTR_GUID_INFO_REC, "GuidInfoRecord" },
	{ UMAD_SA_ATTR_SERVICE_REC, "ServiceRecord" },
	{ UMAD_SA_ATTR_PKEY_TABLE_REC, "P_KeyTableRecord" },
	{ UMAD_SA_ATTR_PATH_REC, "PathRecord" },
	{ UMAD_SA_ATTR_VL_ARB_REC, "VLArbitrationTableRecord" },
	{ UMAD_SA_ATTR_MCMEMBER_REC, "MCMemberRecord" },
	{ UMAD_SA_ATTR_TRACE_REC, "TraceRecord" },
	{ UMAD_SA_ATTR_MULTI_PATH_REC, "MultiPathRecord" },
	{ UMAD_SA_ATTR_SERVICE_ASSOC_REC, "ServiceAssociationRecord" },
	{ UMAD_SA_ATTR_HIERARCHY_INFO_REC, "HierarchyInfoRecord" },
	{ UMAD_SA_ATTR_CABLE_INFO_REC, "CableInfoRecord" },
	{ UMAD_SA_ATTR_PORT_INFO_EXT_REC, "PortInfoExtendedRecord" },
	{ UMAD_SA_ATTR_INFORM_INFO_REC, "InformInfoRecord" },
	{ 0 },
};

static const struct name cm_attributes[] = {
	{ UMAD_CM_ATTR_REQ, "ConnectRequest" },
	{ UMAD_CM_ATTR_MRA, "MsgRcptAck" },
	{ UMAD_CM_ATTR_REJ, "ConnectReject" },
	{ UMAD_CM_ATTR_REP, "ConnectReply" },
	{ UMAD_CM_ATTR_RTU, "ReadyToUse" },
	{ UMAD_CM_ATTR_DREQ, "DisconnectRequest" },
	{ UMAD_CM_ATTR_DREP, "DisconnectReply" },
	{ UMAD_CM_ATTR_SIDR_REQ, "ServiceIDResReq" },
	{ UMAD_CM_ATTR_SIDR_REP, "ServiceIDResReqResp" },
	{ UMAD_CM_ATTR_LAP, "LoadAlternatePath" },
	{ UMAD_CM_ATTR_APR, "AlternatePathResponse" },
	{ UMAD_CM_ATTR_SAP, "SuggestAlternatePath" },
	{ UMAD_CM_ATTR_SPR, "SuggestPathResponse" },
	{ 0 },
};

/* @names may be NULL. */
static const char *look_up(const struct name *names, unsigned int number, const char *otherwise)
{
	for (; names && names->text; names++)
		if (names->number == number)
			return names->text;
	return otherwise;
}

const char *umad_class_str(uint8_t class)
{
	if (vb_mad_has_oui(class) ||
	    (class >= UMAD_CLASS_VENDOR_RANGE1_START && class <= UMAD_CLASS_VENDOR_RANGE1_END))
		return "Vendor";
	return look_up(classes, class,
		       class >= UMAD_CLASS_APPLICATION_START && class <= UMAD_CLASS_APPLICATION_END
			       ? "Application"
			       : "<unknown>");
}

/* The missing bracket is rdma-core's too. */
const char *umad_method_str(uint8_t class, uint8_t method)
{
	return look_up(class == UMAD_CLASS_SUBN_ADM ? sa_methods : NULL, method,
		       look_up(methods, method, "<unknown"));
}

const char *umad_attribute_str(uint8_t class, __be16 id)
{
	const struct name *own = vb_mad_is_smp(class)		? sm_attributes
				 : class == UMAD_CLASS_SUBN_ADM ? sa_attributes
				 : class == UMAD_CLASS_CM	? cm_attributes
								: NULL;

	return look_up(own, be16toh(id), look_up(attributes, be16toh(id), "<unknown>"));
}

const char *umad_common_mad_status_str(__be16 status)
{
	if (be16toh(status) & UMAD_STATUS_BUSY)
		return "Busy";
	if (be16toh(status) & UMAD_STATUS_REDIRECT)
		return "Redirection required";
	return look_up(statuses, be16toh(status) & UMAD_STATUS_INVALID_FIELD_MASK, "Success");
}

const char *umad_sa_mad_status_str(__be16 status)
{
	return look_up(sa_statuses, be16toh(status) >> 8, "Undefined Error");
}
