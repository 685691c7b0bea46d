/* muster_info.c - the muster-info command.
 * It shows what this build of Muster has, which of that works on this host, and the settings. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "common/dynamic.h"
#include "common/settings.h"
#include "config.h"
#include "transport/gpu/device.h"
#include "transport/gpu/nccl.h"
#include "transport/transport.h"

#ifndef BIN_TO_LIB /* launcher/sources.mk defines it */
#define BIN_TO_LIB "../lib"
#endif

/* The fabric is only opened and closed, so it makes no other upcall. */
static void ignore_failure(struct transport_user *user, int peer, const char *why)
{
}

/* Opens the fabric as a job of one rank would if the settings forced it. */
static void try_fabric(const struct transport_ops *ops)
{
    struct proc_table *procs = proc_table_create((struct proc_name){ 0 }, 1, (const int[]){ 0 });
    struct transport_user user = { procs, .fabric_is_forced = true, .failed = ignore_failure };
    struct transport *fabric;
    struct transport_address address;
    struct cause cause;
    if (ops->create(&user, &fabric, &address, &cause) < 0) {
        printf("       does not work: %s\n", cause.text);
    } else {
        printf("       works: %s%s\n", ops->fabric.describe(fabric),
               !gpu_has_driver                 ? ""
               : ops->gpu.takes_memory(fabric) ? "; takes GPU buffers as they are"
                                               : "; GPU buffers are staged");
        ops->destroy(fabric);
    }
    proc_table_destroy(procs);
}

static void show_fabric(const struct transport_ops *ops, bool is_built)
{
    const char *device = ops->fabric.find_device();
    printf("  %s: %s; %s%s\n", ops->name, is_built ? "built" : "not built",
           device ? "device " : "no device, so used only if forced", device ? device : "");
    if (is_built)
        try_fabric(ops);
}

static void show_gpus(void)
{
    printf("GPUs:\n  driver: %s\n", gpu_load());
    if (!gpu_has_driver)
        return;
    int count = 0;
    CUresult result;
    if ((result = cu.Init(0)) || (result = cu.DeviceGetCount(&count)))
        printf("  no device: %s\n", cuda_error_name(result));
    for (int i = 0; i < count; i++) {
        char name[256], address[32];
        CUdevice device;
        if ((result = cu.DeviceGet(&device, i)) ||
            (result = cu.DeviceGetName(name, sizeof name, device)) ||
            (result = cu.DeviceGetPCIBusId(address, sizeof address, device)))
            printf("  device %d: %s\n", i, cuda_error_name(result));
        else
            printf("  device %d: %s at %s\n", i, name, address);
    }
    printf("  within a host: %s\n",
           setting_is_on(SETTING_GPU_IPC) ? "IPC" : "staging, since the setting gpu_ipc is off");
    struct cause cause;
    int version = setting_is_on(SETTING_GPU_NCCL)
                      ? nccl_load(&cause)
                      : cause_set(&cause, 0, "the setting gpu_nccl is off");
    if (version > 0)
        printf("  long collectives: NCCL %d.%d.%d\n", version / 10000, version / 100 % 100,
               version % 100);
    else
        printf("  long collectives: messages, since %s\n", cause.text);
}

/* `call` is the newest that mpirun needs from the library. */
static bool can_load(const char *path, const char *call, struct cause *cause)
{
    void *address;
    return dynamic_load(path, &(struct dynamic_symbol){ call, &address }, 1, cause) == 0;
}

static void show_topology(void)
{
    struct cause cause;
    printf("Topology:\n");
    if (!cpus_have_topology())
        printf("  each CPU counts as a core, since sysfs does not describe them\n");
    else if (can_load(HWLOC_SONAME, "hwloc_topology_set_components", &cause))
        printf("  from hwloc\n");
    else
        printf("  from sysfs, since hwloc cannot be loaded (%s)\n", cause.text);
}

static void show_stacks(void)
{
    struct cause cause = { "it is not built" };
    printf("Backtraces:\n");
    if (HAVE_LIBDW && can_load(LIBDW_SONAME, "dwfl_linux_proc_attach", &cause))
        printf("  names and lines from libdw\n");
    else
        printf("  addresses, and no --get-stack-traces, for lack of libdw (%s)\n", cause.text);
}

static void show_pmix(void)
{
    static const char call[] = "PMIx_server_generate_locality_string";
    const char *named = setting_text(SETTING_PMIX_LIBRARY);
    struct cause cause;
    printf("  pmix: ");
    if (!HAVE_PMIX)
        printf("not built, so Open MPI's programs need --library muster\n");
    else if (*named && can_load(named, "PMIx_server_init", &cause))
        printf("built; %s loads\n", named);
    else if (*named)
        printf("built; does not work: %s\n", cause.text);
    else if (*PMIX_LIBDIR && can_load(PMIX_LIBDIR "/" OPENPMIX_SONAME, call, &cause))
        printf("built; " PMIX_LIBDIR "/" OPENPMIX_SONAME " loads\n");
    else if (can_load(OPENPMIX_SONAME, call, &cause))
        printf("built; the system's libpmix loads\n");
    else
        printf("built; needs a rank's own libpmix, since the system's cannot be loaded (%s)\n",
               cause.text);
}

/* It looks where an agent would, which is relative to its own place. */
static void show_fronts(void)
{
    static const char *const files[] = { "muster/libmuster_audit.so", "muster/libmuster_mpich.so",
                                         "muster/libmuster_openmpi.so", "libmpi_abi.so.1" };
    printf("  fronts, for --library muster: %s", HAVE_FRONTS ? "built; " : "not built\n");
    if (!HAVE_FRONTS)
        return;
    char *program = realpath("/proc/self/exe", NULL);
    if (!program) {
        printf("they cannot be found without /proc\n");
        return;
    }
    *strrchr(program, '/') = '\0';
    /* A wheel has a copy of this program, in place of a link, as lib/muster-open-mpi/ompi_info. */
    const char *to_lib = strcmp(basename(program), "muster-open-mpi") == 0 ? ".." : BIN_TO_LIB;
    bool is_installed = true;
    for (size_t i = 0; i < COUNT_OF(files) && is_installed; i++) {
        char *path = alloc_format("%s/%s/%s", program, to_lib, files[i]);
        if (!(is_installed = access(path, R_OK) == 0))
            printf("not installed: %s: %s\n", path, strerror(errno));
        free(path);
    }
    if (is_installed)
        printf("installed\n");
    free(program);
}

static void show_host(void)
{
    struct cause cause;
    show_stacks();
    show_topology();
    printf("Other MPIs' programs:\n");
    show_pmix();
    show_fronts();
    show_gpus();
    printf("Fabrics:\n");
    show_fabric(&ofi_transport, HAVE_LIBFABRIC);
    show_fabric(&ucx_transport, HAVE_UCX);
    printf("Settings, from the environment or by default (see man mpirun):\n");
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        printf("  %s =%s%s\n", setting_name(setting), *setting_text(setting) ? " " : "",
               setting_text(setting));
    if (settings_load(&cause) < 0)
        printf("Jobs will not start: %s\n", cause.text);
}

int main(int argc, char **argv)
{
    message_set_origin("muster-info");
    if (argc > 2 || (argc == 2 && strcmp(argv[1], "--built") != 0)) {
        bool wants_help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
        fputs("Usage: muster-info [--built]\nShows what Muster has, what works on this host, and "
              "the settings; or only the first.\n",
              wants_help ? stdout : stderr);
        return wants_help ? 0 : 2;
    }
    printf("%s %s, built with: shm tcp%s%s cuda nccl%s%s%s\n", PACKAGE_NAME, PACKAGE_VERSION,
           HAVE_LIBFABRIC ? " ofi" : "", HAVE_UCX ? " ucx" : "", HAVE_PMIX ? " pmix" : "",
           HAVE_FORTRAN ? " fortran" : "", HAVE_FRONTS ? " fronts" : "");
    if (argc == 1)
        show_host();
    if (fflush(stdout) != 0)
        message_fatal("cannot write to stdout: %s", strerror(errno));
    return 0;
}
