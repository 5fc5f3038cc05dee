"""A server's resources and prompts, as they are listed and fetched."""

import pytest

from backends.protocol.cancel import CancelToken
from backends.protocol.failure import HomespunError
from desktop.tools.mcp import fetching, listing
from desktop.tools.mcp.offers import File, Offer
from desktop.tools.mcp.servers import McpServerConfig
from tests.support.mcp_site import plain_server

NEVER = CancelToken()
NO_TOOLS = {"capabilities": {"resources": {}, "prompts": {}}, "tools_list": None}


def test_pages_are_followed_on_a_server_with_no_tools_and_a_broken_list(user, monkeypatch):
    pages = [
        {"resources": [{"uri": f"a://{at}", "name": f"No.\n{at}"}], "nextCursor": str(at + 1)}
        for at in range(5)
    ]
    answers = {"resources_templates_list": None, "prompts_list": {"prompts": [{}]}}
    user.add(plain_server(resources_list=pages, **answers, **NO_TOOLS))
    monkeypatch.setattr(listing, "MOST_RESOURCES", 3)
    offers, notes = user.mcp.offers("it", NEVER)
    assert [offer.title for offer in offers] == ["No. 0", "No. 1", "No. 2"]
    assert notes == ["It failed to list its prompts.", "Only its first 3 resources are listed."]


def test_each_content_is_a_file_with_a_name_that_a_reader_can_go_by(user, monkeypatch):
    contents = [
        {"uri": "file:///a/My%20notes.md?v=2", "text": "é"},
        {"uri": "file:///report.pdf", "text": "Read already"},
        {"uri": "db://tables/..%2F..%2Fusers", "mimeType": "text/csv; a=b", "blob": "YSxi"},
        {"uri": "x://logo", "mimeType": "image/png", "blob": "+/8"},
    ]
    user.add(plain_server(resources_read={"contents": contents}, **NO_TOOLS))
    offer = Offer("resource", "a://b", "All")
    assert user.mcp.fetch("it", offer, {}, NEVER).files == [
        File("My notes.md", "é".encode()),
        File("report.pdf.txt", b"Read already"),
        File("tables .. .. users.csv", b"a,b"),
        File("logo.png", b"\xfb\xff"),
    ]
    monkeypatch.setattr(fetching, "LARGEST_FILE", 10)
    with pytest.raises(HomespunError, match=r"report\.pdf is .* the limit"):
        user.mcp.fetch("it", offer, {}, NEVER)


def test_a_prompt_with_turns_pictures_and_links(user, monkeypatch):
    blocks = [
        ("user", {"type": "text", "text": "Hi"}),
        ("assistant", {"type": "text", "text": "Ho"}),
        ("user", {"type": "image", "data": "SGk=", "mimeType": "image/png"}),
        ("user", {"type": "resource_link", "uri": "a://b", "name": "Bee"}),
    ]
    prompt = {"messages": [{"role": role, "content": block} for role, block in blocks]}
    offer, picture = Offer("prompt", "p", "Greet"), File("Greet 1.png", b"Hi")
    user.add(plain_server(prompts_get=prompt, resources_read=None, **NO_TOOLS))
    text = "User: Hi\n\nAssistant: Ho"
    assert user.mcp.fetch("it", offer, {}, NEVER) == (
        f"{text}\n\nUser: [Link to Bee: a://b]",
        [picture],
    )
    bee = {"contents": [{"uri": "a://b", "text": "Hum"}]}
    user.add(plain_server(prompts_get=prompt, resources_read=bee, **NO_TOOLS))
    monkeypatch.setattr(fetching, "LONGEST_PROMPT", 5)
    files = [File("Greet", text.encode()), picture, File("Bee", b"Hum")]
    assert user.mcp.fetch("it", offer, {}, NEVER) == ("", files)


@pytest.mark.parametrize("sse_path", ["", "/sse"])
def test_a_template_and_a_large_resource_over_http(user, site, sse_path):
    library = site(sse_path)
    library.server.resource("notes://long", name="long")(lambda: "x" * 1_500_000)
    user.add(McpServerConfig(url=library.url))
    offers = {offer.title: offer for offer in user.mcp.offers("it", NEVER).offers}
    assert offers["animal"].missing({}) == ["kind"]
    (file,) = user.mcp.fetch("it", offers["animal"], {"kind": "sea otter", "mood": ""}, NEVER).files
    assert file == File("animal sea otter", b"The sea otter is calm.")
    assert len(user.mcp.fetch("it", offers["long"], {}, NEVER).files[0].data) == 1_500_000
    with pytest.raises(HomespunError, match=r"did not give it.*a://gone.*Choose another"):
        user.mcp.fetch("it", Offer("resource", "a://gone", "Gone"), {}, NEVER)
    assert [prompt.key for prompt in user.server.prompts] == ["review", "sum_up"]
