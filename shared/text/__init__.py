"""Text for search and for models: keywords, token counts, prompt blocks and function definitions."""
