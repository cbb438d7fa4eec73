#!/bin/sh
# Brings each catalogue in step with the source, and compiles it. New messages are left to translate.
set -e
cd "$(dirname "$0")/../.."
template=$(mktemp)
trap 'rm -f "$template"' EXIT

# Line numbers and dates would change with every run.
find explorer packaging/installers -name '*.py' | LC_ALL=C sort |
    xgettext --files-from=- --from-code=UTF-8 --add-comments=TRANSLATORS --add-location=file \
        --keyword= --keyword=tr --keyword=tr_count:1,2 --keyword=for_every_language --output=- |
    grep -v '^"POT-Creation-Date' >"$template"
for catalogue in resources/translations/*/LC_MESSAGES/explorer.po; do
    msgmerge --quiet --no-fuzzy-matching "$catalogue" "$template" |
        msgattrib --no-obsolete --width=110 --add-location=file --output-file="$catalogue"
done
for catalogue in resources/translations/*/LC_MESSAGES/*.po; do
    printf '%s: ' "$catalogue"
    msgfmt --statistics --no-hash --output-file="${catalogue%.po}.mo" "$catalogue"
done
