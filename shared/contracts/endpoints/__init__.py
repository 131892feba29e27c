"""Where capabilities live. Each type of endpoint is a plug-in: see `base.Plugin`."""
