/* option_handlers.h - what the options in option_table.c do. */
#pragma once

#include "launcher/job/option_table.h"

typedef int option_handler(struct parser *parser);

option_handler take_count, take_per_host, take_one_per_host, take_per_socket, take_ppn,
    take_round_robin, take_hosts, take_hostfile, take_hydra_hosts, take_hydra_hostfile,
    take_default_hostfile, take_oversubscribe, take_no_oversubscribe, take_app_file;

option_handler take_map_by, take_rank_by, take_bind_to, take_map_shorthand, take_bind_shorthand,
    take_ppr, take_width, take_gpus, take_cpu_set, take_rankfile, take_display;

option_handler take_variable, take_section_value, take_job_value, take_section_list, take_job_list,
    take_section_none, take_directory, take_search_path;

option_handler take_setting, take_pmix_setting, take_tune_files, take_interface, take_launcher,
    take_rsh_agent, take_rsh_args, take_launch_timeout, take_host_timeout, take_grace,
    take_report_transports, take_pods, take_container, take_kubectl_option, take_summary,
    take_prefix, take_resource_manager, take_timeout, take_universe_size;

option_handler take_rank_prefix, take_prefix_pattern, take_stdout_pattern, take_stderr_pattern,
    take_output_folder, take_output, take_stdin, take_help, take_version;
