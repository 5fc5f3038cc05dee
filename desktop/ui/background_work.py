"""Marks the sidebar's pages that have work under way, and tells of their failures."""

from desktop.ui.widgets import Button
from desktop.ui.window import MainWindow


def mark_background_work(window: MainWindow) -> None:
    sidebar, notices, api, sharing = window.sidebar, window.notices, window.api, window.sharing
    downloads = window.manager.downloads

    def count_downloads() -> None:
        count = sum(each.state in ("running", "queued") for each in downloads.queue)
        sidebar.downloading.setText(f"{count} downloading" if count else "")

    def show_sharing() -> None:
        server = sharing.server if sharing.is_on else None
        sidebar.sharing.setText(("in use" if server.lease else "shared") if server else "")
        notices.withdraw("sharing")
        if sharing.failure and not sidebar.computers.isChecked():
            show = Button("Open Computers", window.show_computers)
            notices.post("sharing", sharing.failure, [show])

    def show_serving() -> None:
        sidebar.serving.setText("on" if api.server and api.is_on else "")
        notices.withdraw("api")
        if api.failure and not sidebar.api.isChecked():
            notices.post("api", api.failure, [Button("Open Local API", window.show_api)])

    downloads.changed.connect(count_downloads)
    api.changed.connect(show_serving)
    sharing.changed.connect(show_sharing)
