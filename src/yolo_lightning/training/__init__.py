"""The LightningModules, the data module, and the callbacks and loggers that go with them."""
