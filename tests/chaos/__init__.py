"""The fault harness: a fleet on a network of its own, clients, faults and a checker. See docs/reliability.md."""
