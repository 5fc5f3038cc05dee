"""What runs inside PyInstaller, and the scripts that the installed app starts with."""
