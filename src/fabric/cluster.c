// SPDX-License-Identifier: BSD-2-Clause
/* Finds the fabric's directory and its topology, and gives it one if the settings do. */
#include "fabric/cluster.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "fabric/fabric_file.h"
#include "fabric/sharing.h"
#include "fabric/topology_file.h"
#include "util/descriptor.h"

/* A file that only a fabric with an external subnet manager has. */
#define EXTERNAL_SM "external-sm"

static struct vb_cluster cluster;
static _Atomic bool is_loaded;
static struct vb_reason failure;

static bool refuse_file(const struct directory *directory, int err, struct vb_reason *why)
{
	return vb_because(why, "cannot use the topology of the fabric %.200s: %s", directory->path,
			  strerror(-err));
}

static bool map_from(const struct directory *directory, struct vb_topology *topology,
		     struct vb_reason *why)
{
	int dir = directory_open(directory, why), err;

	if (dir < 0)
		return false;
	err = topology_file_map(dir, topology);
	vb_fd_close(&dir);
	return !err || refuse_file(directory, err, why);
}

/* A fabric's directory serves as a source too. That is how `verbatim run` hands a pipe's on. */
static bool source_is_fabric(void)
{
	return vb_settings()->topology && !topology_file_find(vb_settings()->topology);
}

bool vb_cluster_describe(struct vb_topology *topology, struct vb_reason *why)
{
	static struct directory source;

	if (!source_is_fabric())
		return source_read(topology, why);
	directory_choose(&source, vb_settings()->topology, NULL);
	return map_from(&source, topology, why);
}

/* Maps the topology of the fabric @dir into @mapped. It is @wanted, or becomes so. */
static bool adopt(int dir, const struct vb_topology *wanted, struct vb_topology *mapped,
		  struct vb_reason *why)
{
	/* First, because a member of a new cluster has written its topology before it joins. */
	const bool in_use = fabric_has_members(dir);
	int err = topology_file_map(dir, mapped);

	if (err == -ENOENT && !in_use && !directory_may_be_made())
		return !directory_refuse_missing(&cluster.directory, why);
	if (err == -ENOENT && in_use)
		return vb_because(
			why,
			"the fabric %.200s is in use without a topology: end its programs, or name another with --fabric",
			cluster.directory.path);
	if (err == -ENOENT)
		err = topology_file_write(dir, wanted) ?: topology_file_map(dir, mapped);
	if (err)
		return refuse_file(&cluster.directory, err, why);
	if (mapped->head->digest == wanted->head->digest)
		return true;
	topology_file_unmap(mapped);
	return vb_because(
		why,
		"the fabric %.200s has another topology: remove it, or name another with --fabric",
		cluster.directory.path);
}

static void choose_directory(uint64_t digest)
{
	char suffix[sizeof("cluster--" EXTERNAL_SM) + 16];

	snprintf(suffix, sizeof(suffix), "cluster-%016" PRIx64 "%s", digest,
		 vb_settings()->sm == VB_SM_EXTERNAL ? "-" EXTERNAL_SM : "");
	directory_choose(&cluster.directory, vb_settings()->fabric, suffix);
}

static bool take_known(uint64_t digest)
{
	struct vb_topology mapped;

	choose_directory(digest);
	if (!map_from(&cluster.directory, &mapped, NULL))
		return false;
	if (mapped.head->digest != digest) {
		topology_file_unmap(&mapped);
		return false;
	}
	cluster.topology = mapped;
	return true;
}

static bool take_described(struct vb_reason *why)
{
	void (*const release)(struct vb_topology *) =
		source_is_fabric() ? topology_file_unmap : vb_topology_free;
	struct vb_topology wanted, mapped;
	bool taken;
	int dir;

	if (!vb_cluster_describe(&wanted, why))
		return false;
	choose_directory(wanted.head->digest);
	dir = directory_open(&cluster.directory, why);
	taken = dir >= 0 && adopt(dir, &wanted, &mapped, why);
	if (taken)
		cluster.topology = mapped;
	vb_fd_close(&dir);
	release(&wanted);
	return taken;
}

/* What each source gave is kept in the named fabric, or else in the default one of a lone host. */
static bool take_source(struct vb_reason *why)
{
	const uint64_t key = source_key();
	int memory = key ? directory_open(&cluster.directory, NULL) : -1;
	const uint64_t digest = memory < 0 ? 0 : source_recall(memory, key);
	const bool taken = (digest && take_known(digest)) || take_described(why);

	if (taken && !digest && memory >= 0 && directory_may_be_made() && source_key() == key)
		source_remember(memory, key, cluster.topology.head->digest);
	vb_fd_close(&memory);
	return taken;
}

static bool find_host(const char *name, struct vb_reason *why)
{
	const struct vb_topology *topology = &cluster.topology;
	const struct vb_host *hosts = topology->hosts;
	const uint32_t host = vb_find_host(topology, name);

	if (cluster.is_lone)
		return vb_because(why, "--host %.64s needs a cluster: give --hosts or --topology",
				  name);
	if (host == VB_NONE)
		return vb_because(
			why,
			"there is no host '%.64s': the cluster has %s to %s; see verbatim link",
			name, vb_text(topology, hosts->name),
			vb_text(topology, hosts[topology->head->hosts - 1].name));
	cluster.host = host;
	return true;
}

static bool has_external_sm(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" EXTERNAL_SM, cluster.directory.path);
	return !access(path, F_OK);
}

static bool dismiss_builtin_sm(int dir, struct vb_reason *why)
{
	int err;

	/* In this order, because a member of such a fabric has marked it before it joins. */
	if (fabric_has_members(dir) && !has_external_sm())
		return vb_because(
			why,
			"the fabric %.200s is in use with the built-in subnet manager: end its programs, or name another with --fabric",
			cluster.directory.path);
	err = directory_may_be_made() ? fabric_add(dir, EXTERNAL_SM, S_IFREG | 0400) : 0;
	return !err || vb_because(why, "cannot write to the fabric %.200s: %s",
				  cluster.directory.path, strerror(-err));
}

/* A named fabric keeps an external manager, as it keeps its topology. */
static bool take_sm(const struct vb_settings *settings, struct vb_reason *why)
{
	const bool wanted = settings->sm == VB_SM_EXTERNAL;
	bool taken;
	int dir;

	cluster.external_sm = (wanted || settings->fabric) && has_external_sm();
	if (cluster.external_sm && !wanted && settings->sm_is_given)
		return vb_because(
			why,
			"the fabric %.200s has an external subnet manager: remove it, or name another with --fabric",
			cluster.directory.path);
	if (cluster.external_sm || !wanted)
		return true;
	cluster.external_sm = true;
	dir = directory_open(&cluster.directory, why);
	taken = dir >= 0 && dismiss_builtin_sm(dir, why);
	vb_fd_close(&dir);
	return taken;
}

static bool take_place(const struct vb_settings *settings, struct vb_reason *why)
{
	if (settings->topology || settings->hosts) {
		if (!take_source(why))
			return false;
	} else if (settings->fabric && !topology_file_find(cluster.directory.path)) {
		if (settings->address)
			return vb_because(
				why, "the fabric %.200s is a cluster, which takes no --address",
				cluster.directory.path);
		if (!map_from(&cluster.directory, &cluster.topology, why))
			return false;
	}
	cluster.is_lone = cluster.topology.head == vb_lone_topology()->head;
	if ((settings->host && !find_host(settings->host, why)) || !take_sm(settings, why))
		return false;
	cluster.slots =
		cluster.is_lone ? settings->devices : cluster.topology.hosts[cluster.host].adapters;
	return true;
}

/* Its files are opened through the preloaded library, which may ask for the cluster. */
static VB_THREAD_LOCAL bool is_loading;

static void load(void)
{
	const struct vb_settings *settings = vb_settings();
	const int saved_errno = errno;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	is_loading = true;
	cluster.topology = *vb_lone_topology();
	cluster.is_lone = true;
	cluster.ethernet = settings->link_layer == VB_LINK_ETHERNET;
	directory_choose(&cluster.directory, settings->fabric,
			 settings->sm == VB_SM_EXTERNAL ? EXTERNAL_SM : settings->address);
	cluster.error = settings->error ?: take_place(settings, &failure) ? NULL : failure.text;
	is_loading = false;
	/* The cluster, before the word that lets readers pass pthread_once() by. */
	vb_store_release(&is_loaded, true);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

const struct vb_cluster *vb_cluster(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (unlikely(!vb_load_acquire(&is_loaded)) && !is_loading)
		pthread_once(&once, load);
	return &cluster;
}

int cluster_confirm(int dir, struct vb_reason *why)
{
	struct vb_topology mapped;

	if (vb_cluster()->external_sm != has_external_sm() &&
	    (!cluster.external_sm || !dismiss_builtin_sm(dir, NULL))) {
		vb_reason_set(why,
			      "the fabric %.200s has got another --sm since this program began",
			      cluster.directory.path);
		return -EPROTO;
	}
	if (!cluster.is_lone) {
		if (!adopt(dir, &cluster.topology, &mapped, why))
			return -EPROTO;
		topology_file_unmap(&mapped);
	} else if (!topology_file_find(cluster.directory.path)) {
		vb_reason_set(why,
			      "the fabric %.200s has become a cluster since this program began",
			      cluster.directory.path);
		return -EPROTO;
	}
	return 0;
}

const char *vb_fabric_dir_path(void)
{
	return vb_cluster()->directory.path;
}

int vb_fabric_dir_open(struct vb_reason *why)
{
	if (!vb_cluster()->error)
		return directory_open(&cluster.directory, why);
	vb_reason_set(why, "%s", cluster.error);
	return -EINVAL;
}
