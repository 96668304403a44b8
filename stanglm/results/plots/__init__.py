"""Pictures. Only this folder imports matplotlib."""
