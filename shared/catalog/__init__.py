"""The catalog as a service sees it: its entries, their search text, and which can be called now."""
