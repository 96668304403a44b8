"""The toolchain, the cache of compiled programs, and running them."""
