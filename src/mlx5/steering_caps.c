// SPDX-License-Identifier: BSD-2-Clause
/* The capabilities of steering, of Ethernet's queues, and of rates. */
#include "device/hca/model.h"
#include "mlx5/steering.h"

/* By their places in mlx5_ifc.h. */
struct capability {
	uint16_t bit, width;
	uint32_t value;
};

enum {
	PROPERTIES_BYTES = 0x40, /* of one type of table */
	FIELD_SUPPORT_AT = 0x20,
	BITMASK_SUPPORT_AT = 0x30,
	INLINE_NOT_REQUIRED = 2,
	/* In flex_parser_protocols: Geneve, VXLAN-GPE, ICMP and ICMPv6. */
	PARSED_PROTOCOLS = 1 << 3 | 1 << 7 | 1 << 8 | 1 << 9,
};

#define LOG2(number) __builtin_ctz(number)
#define SET_ALL(page, rows) set_all(page, rows, ARRAY_SIZE(rows))

static void set_all(uint8_t *page, const struct capability *rows, size_t count)
{
	while (count--)
		vb_bits_set(page, rows[count].bit, rows[count].width, rows[count].value);
}

void steering_general_caps(uint8_t *cap, bool ethernet)
{
	static const struct capability always[] = {
		{ 0x1a6, 1, 1 },     /* nic_flow_table */
		{ 0x21b, 1, 1 },     /* qos */
		{ 0x222, 1, 1 },     /* cq_moderation */
		{ 0x2c0, 16, 0xff }, /* max_flow_counter_31_16 */
		{ 0x310, 8, 0xff },  /* flow_counter_bulk_alloc */
		{ 0x348, 8, LOG_MAX_COUNTER_BULK },
		{ 0x350, 16, 0xffff }, /* max_flow_counter_15_0 */
	};
	static const struct capability of_ethernet[] = {
		{ 0x0a9, 1, 1 },	       /* reg_c_preserve */
		{ 0x151, 1, 1 },	       /* rts2rts_udp_sport */
		{ 0x184, 1, 1 },	       /* modify_rq_counter_set_id */
		{ 0x186, 10, 0xff },	       /* max_qp_cnt */
		{ 0x21c, 1, 1 },	       /* eth_net_offloads */
		{ 0x323, 5, 16 },	       /* log_max_transport_domain */
		{ 0x363, 5, LOG2(VB_MAX_QP) }, /* log_max_rq */
		{ 0x36b, 5, LOG2(VB_MAX_QP) }, /* log_max_sq */
		{ 0x373, 5, 16 },	       /* log_max_tir */
		{ 0x37b, 5, 16 },	       /* log_max_tis */
		{ 0x38b, 5, LOG2(VB_MAX_RSS_TABLES) },
		{ 0x393, 5, LOG2(VB_MAX_RSS_TABLE) },
		{ 0x540, 32, PARSED_PROTOCOLS },
		{ 0x571, 1, 1 }, /* adv_rdma_cap */
		{ 0x5bc, 1, 1 }, /* mini_cqe_resp_stride_index */
		{ 0x5be, 2, 3 }, /* cqe_compression_128 and cqe_compression */
		{ 0x5d0, 16, VB_MLX5_LONGEST_SESSION },
	};

	SET_ALL(cap, always);
	if (ethernet)
		SET_ALL(cap, of_ethernet);
}

static void table_properties(uint8_t *properties, enum vb_flow_domain domain)
{
	static const struct capability always[] = {
		{ 0x00, 1, 1 }, /* ft_support */
		{ 0x02, 2, 3 }, /* flow_counter and flow_modify_en */
		{ 0x05, 1, 1 }, /* identified_miss_table_mode */
		{ 0x15, 1, 1 }, /* ignore_flow_level */
		{ 0x22, 6, LOG_MAX_TABLE_SIZE },
		{ 0x38, 8, UINT8_MAX },		 /* max_ft_level */
		{ 0x78, 8, 16 },		 /* log_max_ft_num */
		{ 0xb8, 8, LOG_MAX_TABLE_SIZE }, /* log_max_flow */
	};
	static const struct capability of_frames[] = {
		{ 0x07, 1, 1 },	 /* reformat */
		{ 0x28, 8, 16 }, /* log_max_modify_header_context */
		{ 0x30, 8, VB_MAX_REWRITES },
	};
	static const struct capability of_receiving[] = {
		{ 0x08, 1, 1 },	 /* decap */
		{ 0x0a, 1, 1 },	 /* pop_vlan */
		{ 0x0d, 1, 1 },	 /* pop_vlan_2 */
		{ 0x12, 1, 1 },	 /* reformat_l3_tunnel_to_l2 */
		{ 0x48, 8, 16 }, /* log_max_ft_sampler_num */
		{ 0x98, 8, LOG2(VB_MAX_FLOW_DESTINATIONS) },
	};
	static const struct capability of_sending[] = {
		{ 0x0b, 1, 1 }, /* push_vlan */
		{ 0x0e, 1, 1 }, /* push_vlan_2 */
		{ 0x13, 1, 1 }, /* reformat_l2_to_l3_tunnel */
	};

	SET_ALL(properties, always);
	if (domain <= VB_NIC_TX)
		SET_ALL(properties, of_frames);
	if (domain == VB_NIC_RX)
		SET_ALL(properties, of_receiving);
	if (domain == VB_NIC_TX)
		SET_ALL(properties, of_sending);
	vb_match_advertise(properties + FIELD_SUPPORT_AT);
	vb_match_advertise(properties + BITMASK_SUPPORT_AT);
}

void flow_table_caps(uint8_t *cap, bool ethernet)
{
	static const struct capability of_ethernet[] = {
		{ 0x00, 3, 7 },	 /* several TIRs and tables as destinations, and sniffers */
		{ 0x20, 1, 1 },	 /* encap_general_header */
		{ 0x2b, 5, 16 }, /* log_max_packet_reformat_context */
		{ 0x36, 10, VB_MAX_TUNNEL_HEADER },
		{ 0x1078, 8, 0x3f }, /* the registers C that a receiving table modifies */
		{ 0x1c78, 8, 0x3f }, /* and a sending one */
	};
	static const uint8_t places[] = {
		[VB_NIC_RX] = 1, [VB_RDMA_RX] = 2, [VB_NIC_TX] = 4, [VB_RDMA_TX] = 5
	};

	if (ethernet)
		SET_ALL(cap, of_ethernet);
	for (size_t domain = ethernet ? VB_NIC_RX : VB_RDMA_RX; domain < ARRAY_SIZE(places);
	     domain++)
		table_properties(cap + (size_t)places[domain] * PROPERTIES_BYTES, domain);
}

void transport_table_caps(uint8_t *cap)
{
	table_properties(cap + PROPERTIES_BYTES, VB_RDMA_TRANSPORT_RX);
	table_properties(cap + (size_t)2 * PROPERTIES_BYTES, VB_RDMA_TRANSPORT_TX);
}

void offload_caps(uint8_t *cap)
{
	static const struct capability rows[] = {
		{ 0x00, 2, 3 }, /* csum_cap and vlan_cap */
		{ 0x08, 1, 1 }, /* self_lb_en_modifiable */
		{ 0x0b, 5, LOG2(VB_MAX_TSO) },
		{ 0x12, 2, INLINE_NOT_REQUIRED },
		{ 0x14, 4, LOG2(VB_MAX_RSS_TABLE) },
		{ 0x1e, 2, 3 }, /* tunnel_stateless_gre and tunnel_stateless_vxlan */
		{ 0x3f, 1, 1 }, /* tunnel_stateless_geneve_rx */
	};

	SET_ALL(cap, rows);
}

void qos_caps(uint8_t *cap)
{
	static const struct capability rows[] = {
		{ 0x00, 1, 1 }, /* packet_pacing */
		{ 0x07, 1, 1 }, /* flow_meter_old */
		{ 0x08, 4,
		  0xf }, /* nic_sq_scheduling, nic_bw_share, nic_rate_limit, packet_pacing_uid */
		{ 0x10, 8, 16 }, /* log_max_flow_meter */
		{ 0x18, 8, METER_REGISTERS },
		{ 0x40, 32, VB_MAX_PACING_KBPS },
		{ 0x60, 32, 1 }, /* packet_pacing_min_rate */
		{ 0x90, 16, PACING_INDICES },
	};

	SET_ALL(cap, rows);
}
