"""Arrays, frames and files become a checked `Log`. Only this package knows calendars and names."""
