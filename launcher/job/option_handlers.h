/* option_handlers.h - the functions that the rows of option_table.c name.
 * Each applies one option to the parser's job or current section. The option's values are in
 * parser->values, and the row's help text says what they mean. Each returns 0, or -errno with the
 * parser's cause filled in. */
#pragma once

#include "launcher/job/option_table.h"

typedef int option_handler(struct option_parser *parser);

/* These store the value in the row's field of the job, or export it as the row's setting. */
option_handler option_number, option_text, option_pattern, option_export;

/* Counts and hosts */
option_handler option_rank_count, option_one_per_host, option_per_socket, option_round_robin,
    option_hosts, option_hostfile, option_hydra_hosts, option_hydra_hostfile, option_oversubscribe,
    option_no_oversubscribe, option_app_file;

/* Placement */
option_handler option_map_by, option_rank_by, option_bind_to, option_map_shorthand,
    option_bind_shorthand, option_ppr, option_cpu_set, option_display;

/* The ranks' environment */
option_handler option_variable, option_section_value, option_job_value, option_section_list,
    option_job_list, option_section_none, option_directory, option_search_path,
    option_preload_binary, option_preload_files, option_fork_agent, option_launch_agent;

/* Settings, reaching hosts, and limits */
option_handler option_setting, option_pmix_setting, option_tune_files, option_interface,
    option_launcher, option_library, option_report_transports, option_kubectl_option,
    option_resource_manager, option_timeout, option_universe_size, option_worker;

/* Streams, and help */
option_handler option_rank_prefix, option_output_folder, option_output, option_stdin, option_help,
    option_version;
