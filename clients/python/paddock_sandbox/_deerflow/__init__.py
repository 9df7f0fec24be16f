"""The DeerFlow provider's behaviour. Nothing here imports DeerFlow; `paddock_sandbox.deerflow` does."""
