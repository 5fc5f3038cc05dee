<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>@id</id>
  <name>Homespun</name>
  <summary>Chat with language models on your own computer</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>MIT</project_license>
  <description>
    <p>
      Homespun fetches a model that suits the computer, runs it on the processor or the graphics
      card, and streams replies shaped by sliders that say what they do. Nothing that you type
      leaves the computer.
    </p>
  </description>
  @homepage
  <launchable type="desktop-id">@id.desktop</launchable>
  <provides>
    <binary>homespun</binary>
    <mediatype>application/x-gguf</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
  <releases>
    <release version="@version" date="@date"/>
  </releases>
</component>
