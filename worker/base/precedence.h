/* Every sandbox waits for the worker's loop and the proxy's, so these should not queue behind them for a
 * processor. */
#pragma once

/* Raises this process's priority, if it may. Children do not inherit that. */
void precedence_take(void);
