"""Where capabilities live. Each type of endpoint is a plug-in: `plugin` declares one, and `installed` finds them."""
