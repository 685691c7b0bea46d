liblauncher_la_SOURCES = \
	launcher/agent/agent.c launcher/agent/agent.h \
	launcher/agent/attach.c launcher/agent/attach.h \
	launcher/agent/connect.c launcher/agent/connect.h \
	launcher/agent/exec.c launcher/agent/exec.h \
	launcher/agent/file_receiver.c launcher/agent/file_receiver.h \
	launcher/agent/gpu_list.c launcher/agent/gpu_list.h \
	launcher/agent/job_folder.c launcher/agent/job_folder.h \
	launcher/agent/local_job.c launcher/agent/local_job.h \
	launcher/agent/oom.c launcher/agent/oom.h \
	launcher/agent/pmi/library_check.c launcher/agent/pmi/library_check.h \
	launcher/agent/pmi/library_search.c launcher/agent/pmi/library_search.h \
	launcher/agent/pmi/peer_uid.c launcher/agent/pmi/peer_uid.h \
	launcher/agent/pmi/pmi1_service.c launcher/agent/pmi/pmi1_service.h \
	launcher/agent/pmi/pmi_context.c launcher/agent/pmi/pmi_context.h \
	launcher/agent/pmi/pmi_service.c launcher/agent/pmi/pmi_service.h \
	launcher/agent/pmi/pmix_job.c launcher/agent/pmi/pmix_job.h \
	launcher/agent/pmi/pmix_listener.c launcher/agent/pmi/pmix_listener.h \
	launcher/agent/pmi/pmix_service.c launcher/agent/pmi/pmix_service.h \
	launcher/agent/pmi/rejoin_listener.c launcher/agent/pmi/rejoin_listener.h \
	launcher/agent/quiescence_watch.c launcher/agent/quiescence_watch.h \
	launcher/agent/profile_relay.c launcher/agent/profile_relay.h \
	launcher/agent/rank_input.c launcher/agent/rank_input.h \
	launcher/agent/rank_output.c launcher/agent/rank_output.h \
	launcher/agent/rank_stacks.c launcher/agent/rank_stacks.h \
	launcher/agent/rank_states.c launcher/agent/rank_states.h \
	launcher/agent/ranks.c launcher/agent/ranks.h \
	launcher/agent/signals.c launcher/agent/signals.h \
	launcher/agent/swap.c launcher/agent/swap.h \
	launcher/agent/tick_clock.c launcher/agent/tick_clock.h \
	launcher/agent/trace_relay.c launcher/agent/trace_relay.h \
	launcher/agent/worker.c launcher/agent/worker.h \
	launcher/control/channel.c launcher/control/channel.h \
	launcher/control/cipher.c launcher/control/cipher.h \
	launcher/control/control.h \
	launcher/control/ending.c launcher/control/ending.h \
	launcher/control/environment.c launcher/control/environment.h \
	launcher/control/file_header.c launcher/control/file_header.h \
	launcher/control/heartbeat.c launcher/control/heartbeat.h \
	launcher/control/launch_message.c launcher/control/launch_message.h \
	launcher/control/library_use.h \
	launcher/control/notify.h \
	launcher/control/rpc.c launcher/control/rpc.h \
	launcher/control/variable_group.c launcher/control/variable_group.h \
	launcher/head/attempt.c launcher/head/attempt.h \
	launcher/head/attempt_frames.c launcher/head/attempt_launch.c launcher/head/attempt_state.h \
	launcher/head/backend/agent_copy.c launcher/head/backend/agent_copy.h \
	launcher/head/backend/agent_link.c launcher/head/backend/agent_link.h \
	launcher/head/backend/backend.c launcher/head/backend/backend.h \
	launcher/head/backend/command.c launcher/head/backend/command.h \
	launcher/head/backend/connect_back.c launcher/head/backend/connect_back.h \
	launcher/head/backend/heartbeat_monitor.c launcher/head/backend/heartbeat_monitor.h \
	launcher/head/backend/kubectl.c \
	launcher/head/backend/link_failure.c launcher/head/backend/link_failure.h \
	launcher/head/backend/local.c \
	launcher/head/backend/pending_hosts.c launcher/head/backend/pending_hosts.h \
	launcher/head/backend/pod_line.c launcher/head/backend/pod_line.h \
	launcher/head/backend/pod_query.c launcher/head/backend/pod_query.h \
	launcher/head/backend/pod_status.c launcher/head/backend/pod_status.h \
	launcher/head/backend/pod_watch.c launcher/head/backend/pod_watch.h \
	launcher/head/backend/pods.c launcher/head/backend/pods.h \
	launcher/head/backend/reattach.c launcher/head/backend/reattach.h \
	launcher/head/backend/slurm.c \
	launcher/head/backend/slurm_gpus.c launcher/head/backend/slurm_gpus.h \
	launcher/head/backend/slurm_step.c launcher/head/backend/slurm_step.h \
	launcher/head/backend/ssh.c \
	launcher/head/backend/warning_listener.c launcher/head/backend/warning_listener.h \
	launcher/head/backend/watchdog.c launcher/head/backend/watchdog.h \
	launcher/head/head.c launcher/head/head.h \
	launcher/head/host_search.c launcher/head/host_search.h \
	launcher/head/report/deadlock.c launcher/head/report/deadlock.h \
	launcher/head/report/hang_report.c launcher/head/report/hang_report.h \
	launcher/head/report/library_report.c launcher/head/report/library_report.h \
	launcher/head/report/outcome.c launcher/head/report/outcome.h \
	launcher/head/report/profile_report.c launcher/head/report/profile_report.h \
	launcher/head/report/rank_label.c launcher/head/report/rank_label.h \
	launcher/head/report/stack_report.c launcher/head/report/stack_report.h \
	launcher/head/report/summary.c launcher/head/report/summary.h \
	launcher/head/report/withheld.c launcher/head/report/withheld.h \
	launcher/head/restart.c launcher/head/restart.h \
	launcher/head/service/fence.c launcher/head/service/fence.h \
	launcher/head/service/file_sender.c launcher/head/service/file_sender.h \
	launcher/head/service/job_store.c launcher/head/service/job_store.h \
	launcher/head/service/launch_builder.c launcher/head/service/launch_builder.h \
	launcher/head/service/library_need.c launcher/head/service/library_need.h \
	launcher/head/service/names.c launcher/head/service/names.h \
	launcher/head/service/preload.c launcher/head/service/preload.h \
	launcher/head/service/rpc_server.c launcher/head/service/rpc_server.h \
	launcher/head/service/trace_file.c launcher/head/service/trace_file.h \
	launcher/head/singleton.c launcher/head/singleton.h \
	launcher/head/stdio/input.c launcher/head/stdio/input.h \
	launcher/head/stdio/labels.c launcher/head/stdio/labels.h \
	launcher/head/stdio/lines.c launcher/head/stdio/lines.h \
	launcher/head/stdio/output.c launcher/head/stdio/output.h \
	launcher/head/stdio/writer.c launcher/head/stdio/writer.h \
	launcher/head/stopping.c launcher/head/stopping.h \
	launcher/head/universe.c launcher/head/universe.h \
	launcher/job/allocation.c launcher/job/allocation.h \
	launcher/job/help.c launcher/job/help.h \
	launcher/job/hostfile.c launcher/job/hostfile.h \
	launcher/job/hosts.c launcher/job/hosts.h \
	launcher/job/intel_pinning.c launcher/job/intel_pinning.h \
	launcher/job/job.h \
	launcher/job/launcher_choice.c launcher/job/launcher_choice.h \
	launcher/job/locality.c launcher/job/locality.h \
	launcher/job/mca_files.c launcher/job/mca_files.h \
	launcher/job/network_job.c launcher/job/network_job.h \
	launcher/job/nodelist.c launcher/job/nodelist.h \
	launcher/job/option_handlers.c launcher/job/option_handlers.h \
	launcher/job/option_table.c launcher/job/option_table.h \
	launcher/job/options.c launcher/job/options.h \
	launcher/job/policy.c launcher/job/policy.h \
	launcher/job/program.c launcher/job/program.h \
	launcher/job/rank_list.c launcher/job/rank_list.h \
	launcher/job/rankfile.c launcher/job/rankfile.h \
	launcher/job/scheduler.c launcher/job/scheduler.h \
	launcher/job/slurm_allocation.c launcher/job/slurm_allocation.h \
	launcher/job/spawned_job.c launcher/job/spawned_job.h \
	launcher/job/textfile.c launcher/job/textfile.h \
	launcher/job/unsupported.c launcher/job/unsupported.h \
	launcher/job/variables.c launcher/job/variables.h \
	launcher/job/wrappers.c launcher/job/wrappers.h \
	launcher/os/cpu_choice.c launcher/os/cpu_choice.h \
	launcher/os/cpulist.c launcher/os/cpulist.h \
	launcher/os/fd.c launcher/os/fd.h \
	launcher/os/host_info.c launcher/os/host_info.h \
	launcher/os/host_network.c launcher/os/host_network.h \
	launcher/os/installation.c launcher/os/installation.h \
	launcher/os/lazy_hwloc.c launcher/os/lazy_hwloc.h \
	launcher/os/lazy_libdw.c launcher/os/lazy_libdw.h \
	launcher/os/machine.c launcher/os/machine.h \
	launcher/os/process.c launcher/os/process.h \
	launcher/os/reaper.c launcher/os/reaper.h \
	launcher/os/sha256.c launcher/os/sha256.h \
	launcher/os/status.h \
	launcher/os/symbols.c launcher/os/symbols.h \
	launcher/os/sysfs_topology.c launcher/os/sysfs_topology.h \
	launcher/os/topology.c launcher/os/topology.h \
	launcher/os/unwinder.c launcher/os/unwinder.h \
	launcher/plan/binding.c \
	launcher/plan/display.c launcher/plan/display.h \
	launcher/plan/gpus.c launcher/plan/gpus.h \
	launcher/plan/mapper.c \
	launcher/plan/placement.c launcher/plan/placement.h \
	launcher/plan/planner.h \
	launcher/plan/rendezvous.c launcher/plan/rendezvous.h

# The programs find the libraries from their own place, since an installation may be moved.
%/os/installation.lo %/muster_info.o: AM_CPPFLAGS += \
	-DBIN_TO_LIB="\"$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')\""
launcher/os/installation.lo tools/muster_info.o: Makefile

proxyshelldir = $(libdir)/muster
dist_proxyshell_SCRIPTS = launcher/head/backend/ssh-proxy-shell
stage/stamp: $(dist_proxyshell_SCRIPTS)
