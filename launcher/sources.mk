liblauncher_la_SOURCES = \
	launcher/agent/agent.c launcher/agent/agent.h \
	launcher/agent/connect.c launcher/agent/connect.h \
	launcher/agent/exec.c launcher/agent/exec.h \
	launcher/agent/gpu_list.c launcher/agent/gpu_list.h \
	launcher/agent/input.c launcher/agent/input.h \
	launcher/agent/keeper.c launcher/agent/keeper.h \
	launcher/agent/oom.c launcher/agent/oom.h \
	launcher/agent/output.c launcher/agent/output.h \
	launcher/agent/peer_uid.c launcher/agent/peer_uid.h \
	launcher/agent/pmi1_service.c launcher/agent/pmi1_service.h \
	launcher/agent/pmix_door.c launcher/agent/pmix_door.h \
	launcher/agent/pmix_job.c launcher/agent/pmix_job.h \
	launcher/agent/pmix_service.c launcher/agent/pmix_service.h \
	launcher/agent/ranks.c launcher/agent/ranks.h \
	launcher/agent/rendezvous.c launcher/agent/rendezvous.h \
	launcher/agent/report.h \
	launcher/agent/states.c launcher/agent/states.h \
	launcher/calls.c launcher/calls.h \
	launcher/channel.c launcher/channel.h \
	launcher/cpu_choice.c launcher/cpu_choice.h \
	launcher/cpulist.c launcher/cpulist.h \
	launcher/ending.c launcher/ending.h \
	launcher/environment.c launcher/environment.h \
	launcher/frames.h \
	launcher/head/callback.c launcher/head/callback.h \
	launcher/head/census.c launcher/head/census.h \
	launcher/head/command.c launcher/head/command.h \
	launcher/head/diagnosis.c launcher/head/diagnosis.h \
	launcher/head/dispatch.c launcher/head/dispatch.h \
	launcher/head/exchange.c launcher/head/exchange.h \
	launcher/head/fence.c launcher/head/fence.h \
	launcher/head/head.c launcher/head/head.h \
	launcher/head/input.c launcher/head/input.h \
	launcher/head/inquest.c launcher/head/inquest.h \
	launcher/head/kubectl.c launcher/head/kubectl.h \
	launcher/head/labels.c launcher/head/labels.h \
	launcher/head/latecomers.c launcher/head/latecomers.h \
	launcher/head/lines.c launcher/head/lines.h \
	launcher/head/link.c launcher/head/link.h \
	launcher/head/names.c launcher/head/names.h \
	launcher/head/outcome.c launcher/head/outcome.h \
	launcher/head/output.c launcher/head/output.h \
	launcher/head/pods.c launcher/head/pods.h \
	launcher/head/rsh.c launcher/head/rsh.h \
	launcher/head/stopping.c launcher/head/stopping.h \
	launcher/head/summary.c launcher/head/summary.h \
	launcher/head/watch.c launcher/head/watch.h \
	launcher/head/writer.c launcher/head/writer.h \
	launcher/job/allocation.c launcher/job/allocation.h \
	launcher/job/help.c launcher/job/help.h \
	launcher/job/hostfile.c launcher/job/hostfile.h \
	launcher/job/hosts.c launcher/job/hosts.h \
	launcher/job/job.h \
	launcher/job/locality.c launcher/job/locality.h \
	launcher/job/mca_files.c launcher/job/mca_files.h \
	launcher/job/option_handlers.c launcher/job/option_handlers.h \
	launcher/job/option_table.c launcher/job/option_table.h \
	launcher/job/options.c launcher/job/options.h \
	launcher/job/policy.c launcher/job/policy.h \
	launcher/job/rankfile.c launcher/job/rankfile.h \
	launcher/job/textfile.c launcher/job/textfile.h \
	launcher/job/variables.c launcher/job/variables.h \
	launcher/launch.c launcher/launch.h \
	launcher/lazy_hwloc.c launcher/lazy_hwloc.h \
	launcher/machine.c launcher/machine.h \
	launcher/plan/binding.c \
	launcher/plan/display.c launcher/plan/display.h \
	launcher/plan/gpus.c launcher/plan/gpus.h \
	launcher/plan/placement.c launcher/plan/placement.h \
	launcher/plan/planner.h \
	launcher/plan/share.c \
	launcher/plan/torch.c launcher/plan/torch.h \
	launcher/process.c launcher/process.h \
	launcher/pulse.c launcher/pulse.h \
	launcher/status.h \
	launcher/survey.c launcher/survey.h \
	launcher/topology.c launcher/topology.h
