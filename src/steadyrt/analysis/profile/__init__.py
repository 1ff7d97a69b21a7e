"""Times by layer from several processes, as estimates."""
