"""Arrays, frames and files become a checked `Log`. Only this room knows calendars and names."""
