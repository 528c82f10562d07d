// SPDX-License-Identifier: BSD-2-Clause
/* Which file a process captures to, and how a link's packets become frames in it. */
#include "device/debug/capture/capture.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <net/ethernet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/debug/capture/pcapng.h"
#include "device/debug/tap.h"
#include "device/hca/av.h"
#include "device/transport/transport.h"
#include "fabric/fabric.h"
#include "link/roce/roce.h"
#include "link/roce/wire.h"
#include "util/clock.h"
#include "util/descriptor.h"
#include "util/process.h"
#include "util/settings.h"

enum {
	HOP_LIMIT = 64,
	GSI_QPN = 1,
	LONGEST_HEADERS = ETHER_HDR_LEN + ROCE_MAX_IP_BYTES,
};

static struct {
	struct vb_lock lock; /* no other is taken under it */
	bool tried;
	_Atomic bool running;
	struct pcapng file;
	char path[PATH_MAX];
	uint16_t ip_id;
	uint8_t frame[LONGEST_HEADERS + ROCE_MAX_PACKET];
} capture;

/* Replaces %p by the process id and %% by %. Returns whether all processes get the same path. */
static bool expand(const char *pattern, char *path, size_t room)
{
	bool shared = true;
	size_t used = 0;

	for (const char *c = pattern; *c && used < room - 16; c++) {
		if (c[0] == '%' && c[1] == 'p') {
			used += snprintf(path + used, room - used, "%d", getpid());
			shared = false;
			c++;
		} else {
			path[used++] = *c;
			c += c[0] == '%' && c[1] == '%';
		}
	}
	path[used] = '\0';
	return shared;
}

/* trace.pcapng becomes trace.1234.pcapng. */
static void add_process_id(char *path, size_t room)
{
	const char *name = strrchr(path, '/') ?: path;
	const char *dot = strrchr(name, '.');
	const size_t stem = dot && dot > name + 1 ? (size_t)(dot - path) : strlen(path);
	char ending[NAME_MAX + 1];

	snprintf(ending, sizeof(ending), ".%d%.200s", getpid(), path + stem);
	snprintf(path + stem, room - stem, "%s", ending);
}

static const char *cause_of(int err)
{
	switch (-err) {
	case EFBIG:
		return "it has reached its size limit (--capture-limit, or ulimit -f)";
	case ESPIPE:
		return "it is no regular file";
	case ESTALE:
		return "something else has changed the file";
	case EWOULDBLOCK:
		return "another process is writing it";
	default:
		return strerror(-err);
	}
}

static uint64_t size_limit(void)
{
	return vb_settings()->capture_limit ?: UINT64_MAX;
}

/* In a file of our own: removing the real one could take it from under another process. */
static int try_beside(const char *path)
{
	const char *slash = strrchr(path, '/');
	char trial[PATH_MAX + 32];
	int fd, err;

	snprintf(trial, sizeof(trial), "%.*s.verbatim.XXXXXX", slash ? (int)(slash + 1 - path) : 0,
		 path);
	fd = mkostemp(trial, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	close(fd);
	err = pcapng_try(trial, false, size_limit());
	unlink(trial);
	return err;
}

bool vb_capture_prepare(bool keep, struct vb_reason *why)
{
	char path[PATH_MAX];
	struct stat status;
	bool shared, missing;
	int err;

	if (!vb_settings()->capture)
		return true;
	shared = expand(vb_settings()->capture, path, sizeof(path));
	missing = lstat(path, &status) && errno == ENOENT;
	err = missing ? 0 : pcapng_try(path, keep && shared, size_limit());
	/* A process that finds the file missing, or in use, makes one in the same directory. */
	if (missing || err == -EWOULDBLOCK)
		err = try_beside(path);
	return !err || vb_because(why, "cannot capture to %s: %s", path, cause_of(err));
}

static int open_file(bool keep)
{
	char interface[80];

	snprintf(interface, sizeof(interface), "%s%s of %.32s (%d)",
		 vb_models[vb_settings()->model].name, vb_cluster()->slots > 1 ? "*" : "0",
		 process_name(), getpid());
	return pcapng_open(&capture.file, capture.path, keep, size_limit(),
			   vb_min(vb_settings()->capture_snap, UINT16_MAX), interface);
}

/* Programs that run one after another share a file, and those beside them do not. */
static bool choose_file(const char *pattern)
{
	int err = open_file(expand(pattern, capture.path, sizeof(capture.path)));

	if (err == -EWOULDBLOCK) {
		add_process_id(capture.path, sizeof(capture.path));
		err = open_file(false);
		if (!err)
			vb_say("another process is writing the capture; this one writes %s",
			       capture.path);
	}
	if (err)
		vb_say("cannot capture to %s: %s", capture.path, cause_of(err));
	return !err;
}

void capture_start(void)
{
	if (vb_settings()->capture && !capture.tried) {
		capture.tried = true;
		vb_store(&capture.running, choose_file(vb_settings()->capture));
	}
	if (vb_load(&capture.running))
		tap_open();
}

void capture_finish(void)
{
	if (!vb_load(&capture.running) || !tap_lock_on_the_way_out(&capture.lock))
		return;
	if (vb_load(&capture.running))
		pcapng_trim(&capture.file);
	vb_unlock(&capture.lock);
}

void capture_forget(void)
{
	if (vb_load(&capture.running))
		vb_fd_close(&capture.file.fd);
	capture.lock = (struct vb_lock){ 0 };
	capture.tried = false;
	vb_store(&capture.running, false);
}

static void write_frame(const struct pcapng_frame *model, const void *bytes, size_t length)
{
	struct pcapng_frame frame = *model;
	int err;

	if (!vb_load(&capture.running))
		return;
	frame.bytes = bytes;
	frame.length = length;
	frame.captured = vb_min(length, vb_settings()->capture_snap ?: length);
	err = pcapng_write(&capture.file, &frame);
	if (!err)
		return;
	vb_store(&capture.running, false);
	pcapng_close(&capture.file);
	vb_say("the capture %s ends here: %s", capture.path, cause_of(err));
}

/* Within a host every process has the same GID. Wireshark tells them apart by 127.1.x.y. */
static struct in6_addr address_of_member(uint32_t member)
{
	return (struct in6_addr){ .s6_addr = { [10] = 0xff, 0xff, 127, 1, member >> 8, member } };
}

static struct in6_addr address_of_gid(union ibv_gid gid)
{
	struct in6_addr address;

	memcpy(&address, &gid, sizeof(address));
	return address;
}

static struct roce_flow flow_of(const struct vb_channel *channel, const struct vb_packet *packet,
				bool outbound)
{
	const struct vb_header *header = &packet->header;
	const struct in6_addr here =
		channel->member ? address_of_member(vb_fabric_member()) : *vb_address();
	const struct in6_addr there =
		channel->member ? address_of_member(channel->member) : *roce_channel_host(channel);
	struct roce_flow flow = {
		.source = outbound ? here : there,
		.destination = outbound ? there : here,
		.source_port = packet_udp_sport(header, outbound),
		.hop_limit = HOP_LIMIT,
	};

	if ((header->flags & VB_GRH) &&
	    (!channel->member || header->dest_qpn == VB_MULTICAST_QPN)) {
		flow.source = address_of_gid(grh_source(packet->payload));
		flow.destination = address_of_gid(grh_destination(packet->payload));
	}
	return flow;
}

static void write_mac(uint8_t mac[ETHER_ADDR_LEN], const struct in6_addr *address)
{
	/* A locally administered one, made of the IP address. */
	mac[0] = 0x02;
	mac[1] = 0x76;
	memcpy(mac + 2, &address->s6_addr[12], 4);
}

/* For a packet of at most one MTU. The headers are written backwards from it. */
static void write_packet(const struct pcapng_frame *model, struct roce_flow flow,
			 const struct vb_header *header, const uint8_t *payload)
{
	uint8_t *const packet = capture.frame + LONGEST_HEADERS, *start;
	const size_t length = roce_encode(header, payload, packet);
	struct ether_header ethernet;
	uint8_t ip[ROCE_MAX_IP_BYTES];
	size_t ip_bytes;

	if (!length)
		return;
	/* An IPv4 port may send to a multicast GID. */
	if (roce_is_ipv4(&flow.source) != roce_is_ipv4(&flow.destination))
		*(roce_is_ipv4(&flow.source) ? &flow.source : &flow.destination) = in6addr_loopback;
	roce_seal(&flow, ++capture.ip_id, packet, length);
	ip_bytes = roce_write_ip(&flow, capture.ip_id, length, ip);
	write_mac(ethernet.ether_shost, &flow.source);
	write_mac(ethernet.ether_dhost, &flow.destination);
	ethernet.ether_type = htobe16(roce_is_ipv4(&flow.source) ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	start = memcpy(packet - ip_bytes, ip, ip_bytes);
	start = memcpy(start - sizeof(ethernet), &ethernet, sizeof(ethernet));
	write_frame(model, start, packet + length - start);
}

static void write_roce(const struct pcapng_frame *model, const struct vb_channel *channel,
		       const struct vb_packet *packet)
{
	const struct roce_flow flow = flow_of(channel, packet, model->outbound);
	struct vb_header header = packet->header;
	uint32_t offset = 0;

	/* On a wire there is one connection manager for each host, at QP 1. */
	if (header.service == VB_SERVICE_UD && header.key == VB_GSI_QKEY)
		header.src_qpn = header.dest_qpn = GSI_QPN;
	do {
		const struct vb_header piece = roce_piece(&header, offset);

		if (piece.length <= ROCE_MAX_PAYLOAD + (piece.flags & VB_GRH ? VB_GRH_BYTES : 0))
			write_packet(model, flow, &piece, packet->payload + offset);
	} while ((offset += roce_piece_bytes(&header)) < header.length);
}

void capture_packet(struct vb_channel *channel, const struct vb_packet *packet, bool outbound,
		    const char *comment)
{
	struct pcapng_frame model = { .outbound = outbound, .comment = comment };

	/* What a process sends to itself is there once. */
	if (!vb_load(&capture.running) || packet->header.op > VB_OP_ACK ||
	    (!outbound && channel->member == vb_fabric_member()))
		return;
	vb_lock(&capture.lock);
	model.time = vb_clock(CLOCK_REALTIME);
	if (packet->header.service == VB_SERVICE_RAW)
		write_frame(&model, packet->payload, packet->header.length);
	else
		write_roce(&model, channel, packet);
	vb_unlock(&capture.lock);
}
