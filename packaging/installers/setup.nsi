; The Windows installer, for one user and without administrator rights. windows.py defines the constants.
Target ${TARGET}
SetCompressor /SOLID lzma
RequestExecutionLevel user
ManifestDPIAware true
Name "${TITLE}"
OutFile "${OUT}"
BrandingText "${TITLE} ${VERSION}"

!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\${NAME}"
InstallDir "$LOCALAPPDATA\Programs\${TITLE}"
InstallDirRegKey HKCU "${UNINSTALL_KEY}" "InstallLocation"

!include MUI2.nsh
!include LogicLib.nsh
!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_FINISHPAGE_TEXT "$(Finished)"
!define MUI_FINISHPAGE_RUN "$INSTDIR\${NAME}.exe"
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!include /CHARSET=UTF8 "${LANGUAGES}"

; A running program cannot be opened for writing. It may hold unsaved edits, so it is never ended for the user.
!macro RequireClosed PROGRAM
  ; The texts name it as $1.
  StrCpy $1 "${PROGRAM}"
  ${DoWhile} ${FileExists} "$INSTDIR\${PROGRAM}"
    ClearErrors
    FileOpen $0 "$INSTDIR\${PROGRAM}" a
    ${IfNot} ${Errors}
      FileClose $0
      ${Break}
    ${EndIf}
    ${IfNot} ${Cmd} `MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "$(CloseFirst)" /SD IDCANCEL IDRETRY`
      Abort "$(StillRunning)"
    ${EndIf}
  ${Loop}
!macroend

; By name, since the user may keep other things in the folder.
!macro RemoveFiles
  RMDir /r "$INSTDIR\_internal"
  RMDir /r "$INSTDIR\licences"
  Delete "$INSTDIR\ckpt.exe"
  Delete "$INSTDIR\${NAME}.exe"
!macroend

Section
  ${If} ${FileExists} "$INSTDIR\${NAME}.exe"
    !insertmacro RequireClosed "${NAME}.exe"
    !insertmacro RequireClosed "ckpt.exe"
    !insertmacro RemoveFiles
  ${ElseIf} ${FileExists} "$INSTDIR\_internal"
  ${OrIf} ${FileExists} "$INSTDIR\licences"
  ${OrIf} ${FileExists} "$INSTDIR\uninstall.exe"
    Abort "$(FolderTaken)"
  ${EndIf}
  SetOutPath "$INSTDIR"
  File /r "${APP}\*"
  WriteUninstaller "$INSTDIR\uninstall.exe"

  WriteRegStr HKCU "${UNINSTALL_KEY}" "DisplayName" "${TITLE}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "DisplayVersion" "${VERSION}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "DisplayIcon" "$INSTDIR\${NAME}.exe"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "Publisher" "${AUTHORS}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "InstallLocation" "$INSTDIR"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "UninstallString" '"$INSTDIR\uninstall.exe"'
  WriteRegStr HKCU "${UNINSTALL_KEY}" "QuietUninstallString" '"$INSTDIR\uninstall.exe" /S'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" "EstimatedSize" ${KILOBYTES}
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" "NoModify" 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" "NoRepair" 1
  ; The shortcut starts in the last output folder, which is where a first Open dialog looks.
  SetOutPath "$PROFILE"
  CreateShortcut "$SMPROGRAMS\${TITLE}.lnk" "$INSTDIR\${NAME}.exe"

  nsExec::ExecToLog '"$INSTDIR\ckpt.exe" --setup-step install'
  Pop $0
  ${If} $0 != 0
    Abort "$(NotRegistered)"
  ${EndIf}
SectionEnd

Section Uninstall
  !insertmacro RequireClosed "${NAME}.exe"
  !insertmacro RequireClosed "ckpt.exe"
  nsExec::ExecToLog '"$INSTDIR\ckpt.exe" --setup-step uninstall'
  Pop $0
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
  DeleteRegKey HKCU "Software\${NAME}"
  Delete "$SMPROGRAMS\${TITLE}.lnk"
  !insertmacro RemoveFiles
  Delete "$INSTDIR\uninstall.exe"
  RMDir "$INSTDIR"
SectionEnd
