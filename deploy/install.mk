# Installing and packaging. The Makefile includes this.

VERSION := 0.2.0
PREFIX ?= /usr/local
UNIT_DIR ?= $(PREFIX)/lib/systemd/system
DEB = build/paddock_$(VERSION)_$(shell dpkg --print-architecture).deb

.PHONY: install deb test-vm test-kube

CPPFLAGS_ALL += -DPADDOCK_VERSION=$(VERSION)
$(call objects,cli/main.c server/adapters/mcp/protocol.c): deploy/install.mk

# The programs find each other side by side.
install: programs ## install under PREFIX (/usr/local), inside DESTDIR if that is set
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(PROGRAMS)
	install -D -t "$(DESTDIR)$(PREFIX)/share/paddock/images" deploy/images/*.sh
	chmod 644 "$(DESTDIR)$(PREFIX)/share/paddock/images/layout.sh"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/paddock/images/analysis" deploy/images/analysis/*.*
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/paddock" deploy/grafana.json
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/paddock" docs/*.* CHANGELOG.md
	install -D -m 644 LICENSE "$(DESTDIR)$(PREFIX)/share/doc/paddock/copyright"
	install -D -m 644 deploy/systemd/sysusers.conf "$(DESTDIR)$(PREFIX)/lib/sysusers.d/paddock.conf"
	install -D -m 644 -t "$(DESTDIR)$(UNIT_DIR)" deploy/systemd/*.service
	sed -i 's|@PREFIX@|$(PREFIX)|' "$(DESTDIR)$(UNIT_DIR)"/paddock-*.service

deb: all ## build a Debian package in build/
	@deploy/debian/build.sh $(VERSION) $(DEB)

test-vm: deb ## install the package in a virtual machine with systemd and cgroup v2, and check it
	@deploy/setup.sh vm
	@$(AS_ROOT) tests/vm/run.sh $(DEB)

test-kube: all ## run the container image and the manifests on a Kubernetes node in a virtual machine; ARGS go to pytest
	@deploy/setup.sh kube
	@$(AS_ROOT) tests/kube/images.sh
	@$(AS_ROOT) env $(PYTEST) tests/kube --exitfirst --verbose --capture=no --durations=0 $(ARGS)
