/* The id of this boot of the host. What is named after it is never used after a crash, so it need not be
 * synced. */
#pragma once

const char *boot_id(void);
