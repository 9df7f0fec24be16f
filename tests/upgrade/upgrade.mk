# Upgrading from each release of tests/upgrade/releases.txt. The Makefile includes this.

.PHONY: releases test-upgrade

releases:
	@deploy/setup.sh build
	@tests/upgrade/build_releases.sh

test-upgrade: ## upgrade from each release, and check that all it stored is there; ARGS go to pytest
	@deploy/setup.sh test
	@tests/upgrade/build_releases.sh
	@$(SUBMAKE) programs
	@$(AS_ROOT) env $(PYTEST) tests/upgrade $(ARGS)
