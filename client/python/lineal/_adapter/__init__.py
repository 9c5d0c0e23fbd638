"""What the framework adapters share. `base.Adapter` ties it together."""
