#include "worker/base/settings.h"

struct settings settings = {.state_dir = "/var/lib/paddock/worker",
                            .listen = "127.0.0.1:7421",
                            .runtime = "runc",
                            .pool = 2,
                            .pool_burst = 64,
                            .capacity = 256};
