"""Every use of another library's private interface, so that an upgrade is checked in one place."""
