"""Case archives (export, import and upgrade), and recovery after a database restore."""
