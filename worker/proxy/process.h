/* The process in which the proxy runs. It reads what it needs from the host's files, and then gives up root,
 * the file system and most system calls, before it sees a sandbox's first byte. */
#pragma once

_Noreturn void proxy_process_main(void);
