# SPDX-License-Identifier: BSD-2-Clause
# libverbatim-kernel, which makes a program of a kernel module, and Linux's names for its headers.

# vb_kernel_aliases(HEADER NAME...): each NAME is a header that only includes HEADER.
set(VB_KERNEL_ALIASES ${PROJECT_BINARY_DIR}/include/verbatim/kernel)
function(vb_kernel_aliases header)
	foreach(name ${ARGN})
		file(CONFIGURE OUTPUT ${VB_KERNEL_ALIASES}/${name}.h CONTENT "#include <${header}>\n")
	endforeach()
endfunction()

set(names
	atomic bitmap bitops bits bug build_bug byteorder/generic cache compiler completion
	cpumask ctype delay device dma-mapping err export file fs gfp highmem idr in in6 inet
	init interrupt ipv6 jiffies kernel kref kstrtox kthread ktime list lockdep log2 math64
	minmax mm module moduleparam mutex net netdevice overflow parser pci preempt printk
	proc_fs random ratelimit refcount rwsem scatterlist sched sched/signal semaphore seq_file
	signal sizes slab smp spinlock sprintf string stringify time timekeeping timer
	tracepoint-defs uaccess un unaligned vmalloc wait workqueue
)
list(TRANSFORM names PREPEND linux/)
vb_kernel_aliases(verbatim/linux.h ${names}
	asm/atomic asm/barrier asm/div64 asm/page asm/pci asm/unaligned net/ipv6 net/net_namespace)
vb_kernel_aliases(rdma/ib_verbs.h rdma/ib_cache)
vb_kernel_aliases(rdma/rdma_cm.h rdma/ib_addr rdma/rdma_cm_ib)
vb_kernel_aliases(rdma/rw.h rdma/mr_pool)
install(DIRECTORY ${VB_KERNEL_ALIASES} DESTINATION include/verbatim)

# What kbuild gives a module, as far as its code counts on that.
set(VB_KERNEL_FLAGS -fno-strict-aliasing -fno-strict-overflow -fno-delete-null-pointer-checks
	-funsigned-char -Wno-pointer-sign)
set(VB_MODULE_FLAGS -D__KERNEL__ -DMODULE ${VB_KERNEL_FLAGS} -Wno-unused-parameter)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/kernel/*.c)
vb_shared_library(verbatim-kernel lib src/kernel/libverbatim-kernel.map ${sources})
target_include_directories(verbatim-kernel PUBLIC include/verbatim/kernel ${VB_KERNEL_ALIASES})
target_compile_options(verbatim-kernel PRIVATE ${VB_KERNEL_FLAGS} INTERFACE ${VB_MODULE_FLAGS})
target_link_libraries(verbatim-kernel PUBLIC verbatim)
set_target_properties(verbatim-kernel PROPERTIES INSTALL_RPATH "$ORIGIN")
