/* The driver is the guest's program run again, as a context's user. It starts the context's kernel and speaks
 * Jupyter's protocol to it, so that the first process, which is privileged, reads nothing that a kernel
 * sends.
 *
 * It takes frames on its standard input, one cell at a time, and answers on its standard output:
 *
 *     guest    {op: "run", env, cell_env}, with the code
 *     guest    {op: "interrupt"}
 *     driver   {type: "stdout" | "stderr"}, with text
 *     driver   {type: "result", size}, with the start of a line. The rest follows in frames with no `size`
 *     driver   {type: "end", exit_code, execution_count, truncated, gone, error}, with any exception's line
 *
 * `error` says that the cell never started. With `gone` there is no kernel any more, and the driver must be
 * killed. */
#pragma once

#define DRIVER_FLAG "--drive-kernel"

int driver_main(const char *language);
