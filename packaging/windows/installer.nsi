; Installs for one user, with no administrator's rights. installer/windows.py gives the definitions.
; Chats and models are in $LOCALAPPDATA\Homespun, which nothing here touches.
Unicode true
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma
SetCompressorDictSize 64

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinMessages.nsh
!include WinVer.nsh
!include x64.nsh

!define ENTRY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Homespun"
!define CLASSES "Software\Classes"
!define FILE_TYPE "Homespun.gguf"

Name Homespun
OutFile "${OUTPUT}"
BrandingText "Homespun ${VERSION}"
InstallDir "$LOCALAPPDATA\Programs\Homespun"
InstallDirRegKey HKCU "${ENTRY}" InstallLocation
VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName Homespun
VIAddVersionKey FileDescription "Homespun Setup"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "MIT licence"

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_FINISHPAGE_RUN "$INSTDIR\${WINDOW}"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "Homespun will be removed. Your chats and models are kept."
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A running program cannot be opened for writing. Going on would leave half of each version.
!macro WaitUntilClosed PROGRAM
  ${DoWhile} ${FileExists} "$INSTDIR\${PROGRAM}"
    ClearErrors
    FileOpen $0 "$INSTDIR\${PROGRAM}" a
    ${IfNot} ${Errors}
      FileClose $0
      ${Break}
    ${EndIf}
    MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "Homespun is running. Close it, then retry." \
      /SD IDCANCEL IDRETRY +2
    Abort "Homespun is still running, so nothing was changed."
  ${Loop}
!macroend

!macro ChangePath HOW
  nsExec::Exec '"$INSTDIR\homespun.exe" --helper frozen.user_path ${HOW}'
  Pop $0
  SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=1000
!macroend

Function .onInit
  ${IfNot} ${RunningX64}
  ${OrIfNot} ${AtLeastWin10}
    MessageBox MB_ICONSTOP "Homespun needs 64-bit Windows 10 or newer." /SD IDOK
    Abort
  ${EndIf}
FunctionEnd

Section
  !insertmacro WaitUntilClosed "${WINDOW}"
  !insertmacro WaitUntilClosed homespun.exe
  ${If} ${FileExists} "$INSTDIR\homespun.exe"
    RMDir /r "$INSTDIR\_internal" ; or a library of the old version would still be loaded
  ${EndIf}
  SetOutPath "$INSTDIR"
  File /r "${APP}\*"
  WriteUninstaller "$INSTDIR\uninstall.exe"
  CreateShortcut "$SMPROGRAMS\Homespun.lnk" "$INSTDIR\${WINDOW}"
  !insertmacro ChangePath add

  WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}" "" "GGUF language model"
  WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}\DefaultIcon" "" "$INSTDIR\${WINDOW},0"
  WriteRegStr HKCU "${CLASSES}\${FILE_TYPE}\shell\open\command" "" '"$INSTDIR\${WINDOW}" "%1"'
  WriteRegStr HKCU "${CLASSES}\.gguf\OpenWithProgids" "${FILE_TYPE}" ""
  ReadRegStr $0 HKCR ".gguf" ""
  ${If} $0 == "" ; another app's claim stands, and we are under "Open with"
    WriteRegStr HKCU "${CLASSES}\.gguf" "" "${FILE_TYPE}"
  ${EndIf}
  ${RefreshShellIcons}

  WriteRegStr HKCU "${ENTRY}" DisplayName Homespun
  WriteRegStr HKCU "${ENTRY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${ENTRY}" DisplayIcon "$INSTDIR\${WINDOW}"
  WriteRegStr HKCU "${ENTRY}" Publisher "The Homespun project"
  WriteRegStr HKCU "${ENTRY}" URLInfoAbout "${HOMEPAGE}"
  WriteRegStr HKCU "${ENTRY}" InstallLocation "$INSTDIR"
  WriteRegStr HKCU "${ENTRY}" UninstallString '"$INSTDIR\uninstall.exe"'
  WriteRegStr HKCU "${ENTRY}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD HKCU "${ENTRY}" NoModify 1
  WriteRegDWORD HKCU "${ENTRY}" NoRepair 1
  ${GetSize} "$INSTDIR" /S=0K $0 $1 $2
  WriteRegDWORD HKCU "${ENTRY}" EstimatedSize $0
SectionEnd

Section Uninstall
  !insertmacro WaitUntilClosed "${WINDOW}"
  !insertmacro WaitUntilClosed homespun.exe
  !insertmacro ChangePath remove
  ; By name, so that whatever else is in the folder stays.
  RMDir /r "$INSTDIR\_internal"
  Delete "$INSTDIR\homespun.exe"
  Delete "$INSTDIR\${WINDOW}"
  Delete "$INSTDIR\LICENCES.txt"
  Delete "$INSTDIR\uninstall.exe"
  RMDir "$INSTDIR"
  Delete "$SMPROGRAMS\Homespun.lnk"

  ReadRegStr $0 HKCU "${CLASSES}\.gguf" ""
  ${If} $0 == "${FILE_TYPE}"
    DeleteRegValue HKCU "${CLASSES}\.gguf" ""
  ${EndIf}
  DeleteRegValue HKCU "${CLASSES}\.gguf\OpenWithProgids" "${FILE_TYPE}"
  DeleteRegKey HKCU "${CLASSES}\${FILE_TYPE}"
  DeleteRegKey HKCU "${ENTRY}"
  ${RefreshShellIcons}
SectionEnd
