# `make help` lists the targets. Everything built goes under build/.

BUILD ?= build
CFLAGS ?= -O2 -g
JOBS := $(shell nproc)
SANITIZE ?=

PACKAGES := libevent libevent_openssl libmicrohttpd libcurl libpq jansson libsodium openssl libpcre2-8 yaml-0.1 libidn2 libarchive libgit2 zlib libzstd libcares
# Debian 12 packages llhttp as source files, and later releases as a library.
LLHTTP_SOURCES := $(if $(shell command -v pkg-config >/dev/null && pkg-config --silence-errors --modversion libllhttp),,$(wildcard /usr/share/llhttp/*.c))
PACKAGES += $(if $(LLHTTP_SOURCES),,libllhttp)
LLHTTP_FLAGS := $(if $(LLHTTP_SOURCES),-isystem /usr/share/include/llhttp -DLLHTTP_STRICT_MODE=1)
HARDENING := -fstack-protector-strong -fstack-clash-protection -fPIE $(if $(SANITIZE),,-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
CPPFLAGS_ALL = -std=gnu11 -D_GNU_SOURCE -DPCRE2_CODE_UNIT_WIDTH=8 -Iinclude -I. $(LLHTTP_FLAGS) \
	$(eval INCLUDES ?= $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(PACKAGES))))$(INCLUDES)
# Callbacks have fixed signatures, so unused parameters are normal. The tests' builds add -Werror.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes -Wno-unused-parameter -Wno-format-truncation
COMPILE = $(CC) $(CPPFLAGS_ALL) $(CPPFLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE) -pie -Wl,-z,relro,-z,now,--as-needed $(LDFLAGS)
LIBS = $(shell pkg-config --libs $(PACKAGES)) -lunistring -lm -pthread
GUEST_LIBS := -levent_core -ljansson -lsodium -lunistring -lpcre2-8 -larchive -lz

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
sources = $(sort $(shell find $(1) -name '*.c'))
COMMON := $(call sources,common)
SERVER := $(call sources,server)
GUEST := $(call sources,worker/guest)
GUEST_COMMON := $(addprefix base/,buffer memory error json error_json file heap loop map id) protocol/frame protocol/conduit \
	protocol/local_request net/relay net/port_dial
WORKER := $(filter-out $(GUEST),$(call sources,worker))
CLI := $(call sources,cli)
PROGRAMS := $(addprefix $(BUILD)/,paddock paddock-server paddock-worker paddock-guest)

.PHONY: all programs clean
.DELETE_ON_ERROR:
.SECONDARY:

all: ## build the four programs
	@deploy/setup.sh build
	@$(MAKE) --no-print-directory -j$(JOBS) programs

programs: $(PROGRAMS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) $(SANITIZE) -c -o $@ $<

# The guest is static, which AddressSanitizer cannot be; in a sanitized build it traps on undefined behaviour.
$(BUILD)/obj/static/%.o: %.c
	@mkdir -p $(@D)
	@echo "cc $< (guest)"
	@$(COMPILE) $(if $(SANITIZE),-fsanitize=undefined -fsanitize-undefined-trap-on-error) -ffunction-sections -c -o $@ $<

MIGRATIONS := $(sort $(wildcard migrations/*.sql))
ROUTINES := $(sort $(wildcard server/sql/*.sql server/sql/*/*.sql))
UNORDERED := $(filter-out $(addprefix server/sql/,install/clear.sql install/roles.sql $(shell cat server/sql/order.txt)),$(ROUTINES))

# The values of include/paddock/base/schema.h. A folder's time changes when a file in it is renamed or removed.
$(BUILD)/obj/schema.c: $(MIGRATIONS) $(ROUTINES) server/sql/order.txt $(sort $(dir $(MIGRATIONS) $(ROUTINES)))
	$(if $(UNORDERED),$(error add $(UNORDERED) to server/sql/order.txt))
	@mkdir -p $(@D)
	@printf '#include "paddock/base/schema.h"\nconst int schema_version = %s;\nconst char schema_routines[] = "%s";\n' \
		"$$(expr $(lastword $(MIGRATIONS)) : 'migrations/0*\([0-9]*\)')" \
		"$$(sha256sum server/sql/order.txt $(ROUTINES) | sha256sum | cut -c-64)" >$@

$(BUILD)/obj/schema.o: $(BUILD)/obj/schema.c
	@$(COMPILE) -c -o $@ $<

$(BUILD)/obj/server-files.c: docs/openapi.yaml server/adapters/mcp/tools.json $(wildcard server/console/*.* server/console/*/*.*)
$(BUILD)/obj/worker-files.c: worker/runtime/seccomp.json worker/runtime/login_path.sh
$(BUILD)/obj/cli-files.c: $(MIGRATIONS) $(ROUTINES) server/sql/order.txt $(BUILD)/obj/schema.c \
	$(wildcard cli/admin/*.sql) deploy/images/busybox.sh deploy/images/layout.sh
$(BUILD)/obj/%-files.c:
	@mkdir -p $(@D)
	@deploy/embed.sh $(sort $(filter-out $(BUILD)/%,$^)) >$@

$(BUILD)/obj/%-files.o: $(BUILD)/obj/%-files.c
	@$(COMPILE) -c -o $@ $<

$(BUILD)/obj/llhttp/%.o: /usr/share/llhttp/%.c
	@mkdir -p $(@D)
	@$(COMPILE) $(SANITIZE) -w -c -o $@ $<

$(BUILD)/obj/common.a: $(call objects,$(COMMON) $(LLHTTP_SOURCES:/usr/share/%=%))
$(BUILD)/obj/static/common.a: $(call objects,$(patsubst %,static/common/%.c,$(GUEST_COMMON)))
$(BUILD)/obj/%.a:
	@$(RM) $@ && $(AR) rcs $@ $^

$(BUILD)/paddock: $(call objects,$(CLI)) $(BUILD)/obj/cli-files.o $(BUILD)/obj/schema.o $(BUILD)/obj/common.a
$(BUILD)/paddock-server: $(call objects,$(SERVER)) $(BUILD)/obj/server-files.o $(BUILD)/obj/schema.o $(BUILD)/obj/common.a
$(BUILD)/paddock-worker: $(call objects,$(WORKER)) $(BUILD)/obj/worker-files.o $(BUILD)/obj/common.a
$(filter-out %-guest,$(PROGRAMS)):
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/paddock-guest: $(call objects,$(addprefix static/,$(GUEST))) $(BUILD)/obj/static/common.a
	@echo "link $@"
	@$(CC) $(CFLAGS) -static-pie -Wl,-z,relro,-z,now,--gc-sections -o $@ $^ $(GUEST_LIBS)

clean: ## remove all that was built
	$(RM) -r $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
include tests/tests.mk
include tests/upgrade/upgrade.mk
include deploy/install.mk
