"""Tells a request about a whole document from a question that a few passages can answer."""

import re

_LONGEST = 600  # characters at each end of a message, which is where people ask
_DOCUMENT = (
    r"(?:document|doc|file|pdf|text|book|paper|report|article|manual|contract|thesis|deck|"
    r"presentation|transcript|attachment|folder|story|novel|thing)s?"
)
_THIS = r"(?:this|these|the|that|my|our|attached)(?: attached)?"
_DIGEST = r"(?:summary|overview|outline|synopsis|recap|rundown|gist|abstract)"
_WHOLE = re.compile(
    "|".join(
        (
            r"\bsummari[sz]e\b|\bsum (?:\w+ ){0,2}up\b|\btl;? ?dr\b|\bin a nutshell\b",
            rf"\b(?:give|write|make|provide|create|need|want|like)\b[^.?!]{{0,30}}\b{_DIGEST}\b",
            rf"\b{_DIGEST} of {_THIS} {_DOCUMENT}|^\W*(?:\w+ )?{_DIGEST}(?:,? please)?\W*$",
            rf"\b(?:outline|recap|review|proofread|critique|analy[sz]e) {_THIS} {_DOCUMENT}\b",
            r"\b(?:main|key|major) (?:points|ideas|takeaways|themes|findings|topics|arguments)\b",
            rf"\bwhat(?:['’]s| is| are) (?:this|it|these|{_THIS} {_DOCUMENT}) (?:all )?about\b",
            rf"\b(?:whole|entire|complete|throughout {_THIS}|all of {_THIS}) {_DOCUMENT}\b",
            r"\b(?:each|every|all(?: the)?) (?:page|chapter|section|slide)s?\b",
            r"\b(?:list|extract|collect|find) (?:all|every)\b|\bread (?:it all|all of it)\b",
            r"zusammenfass|\bfass\w* .{0,60}zusammen\b|\büberblick\b|\bworum geht",
            r"\brésum(?:e|ez|er)\b|\b(?:un|le) résumé\b|\bde quoi (?:parle|traite)\b",
            r"\bresum(?:en|ir|o|a)\b|\bresume (?:est[eao]|el|la|lo|ce|le)\b|\bde qu[eé] trata\b",
            r"\briassu[mn]\w+|\bsamenvat\w+|\bvat .{0,60}samen\b|\bsammanfatt|\bstreś|\bstreszcz",
            r"\bpodsum\w+|\bözet|\bringkas|tóm tắt",
            r"резюмир|суммир|перескаж|пересказ|кратко\w* (?:содержан|излож)|о ч[её]м (?:эт|док)",
            r"підсум|لخ[ّ]?ص|تلخيص|خلاصه|סכם|סיכום|सारांश|สรุป",
            r"总结|總結|概括|摘要|概述|主要内容|讲了什么|要約|まとめて|概要|요약",
        )
    ),
    re.I,
)
# A summary of one place or one subject, or a change to the last answer.
_A_PART = re.compile(
    r"\b(?:page|section|chapter|slide|clause|paragraph|article|table|figure|appendix)s? \d"
    r"|\b(?:section|part|chapter|clause|paragraph|passage|says?) (?:about|on|regarding)\b"
    r"|\byour (?:last )?(?:answer|reply|summary)\b|\b(?:the|that|this) summary\b(?! of)"
    r"|\b(?:our|this) (?:chat|conversation)\b",
    re.I,
)


def is_about_all(question: str) -> bool:
    ends = " ".join(dict.fromkeys((question[:_LONGEST], question[-_LONGEST:])))
    return bool(_WHOLE.search(ends)) and not _A_PART.search(ends)
