"""The `vpntk` binary: flags in, one library call, a message out."""
