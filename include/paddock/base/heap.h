/* How much freed memory malloc keeps. By default it returns each large block to the kernel, and faulting in
 * the next one is slow. */
#pragma once

/* Blocks below this size are reused, and up to four times as much is kept for them. */
void heap_reuse_blocks(int size);
