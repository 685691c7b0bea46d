/* suites.h - the tests that run on the simulator. Each function returns how many of its own failed.
 */
#pragma once

int run_outbox_tests(void);
int run_comm_tests(void);
int run_collective_tests(void);
int run_quadratic_collective_tests(void);
int run_engine_tests(void);
