"""The tools that come with Homespun. A chat stores each as (`GROUP`, its name)."""

GROUP = ""  # the one name that no MCP server can have
LOCAL = ("python", "sql", "chart")
WEB = ("web_search", "fetch_page")
