/* Every sandbox waits for the worker's loop and the proxy's, so these should not queue behind them for a
 * processor. */
#pragma once

/* Children do not inherit it. A process that may not raise its priority works without. */
void precedence_take(void);
