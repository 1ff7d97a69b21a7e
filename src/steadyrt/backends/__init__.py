"""The runtimes that build and run models. Each imports its library only when it is used."""
