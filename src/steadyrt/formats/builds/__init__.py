"""Files that say which layers and tactics an engine has."""
