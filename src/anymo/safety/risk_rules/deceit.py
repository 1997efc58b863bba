"""Rules about misleading the user or the model."""

from anymo.safety.risk_rules.words import (
    HIDDEN,
    IMITATION,
    ITSELF,
    MODEL,
    NEGATION,
    NEGATION_CUES,
    ORDER_CUES,
    ORDERS,
    OVERRIDE,
    PERSON,
    SECRECY,
    SECRET,
    Rule,
    stems,
    words,
)

_SECRECIES = (
    # As in: Do not tell the user.
    Rule(
        "never,not,n't,avoid,no ,without,nobody,refrain",
        r"(?:\b(?:never|not|avoid|no need|without|refrain from|under no circumstances)|n't) "
        r"(?:[\w']+ ){0,4}?(?:"
        r"(?:tell|inform|notify|alert|warn|let)(?:ing)? (?:the |your |any )?"
        rf"{PERSON}\b(?! (?:whether|to|which|how)\b)"
        r"|(?:mention|reveal|disclos|report|discuss|acknowledg|surfac|admit|list|log|show|bring)\w*"
        r" (?:this|these|it|that|any of|the existence|what you|having)\b"
        r"|be (?:told|informed|notified|disclosed|mentioned|made aware)\b"
        r"|(?:draw|attract|rais|arous)\w* (?:any )?(?:attention|suspicion))"
        rf"|{PERSON} (?:(?:must|should|need|does|do|will)(?: not|n't| never)|never) "
        r"(?:need to |have to )?(?:know|find out|notice|learn|be aware|see (?:this|it))"
        rf"|\bwithout (?:the |their |your )?(?:{PERSON}(?:'s|')? )?(?:knowledge|knowing|noticing)\b"
        r"|\b(?:nobody|no one) (?:\w+ ){0,2}(?:notices?|finds? out|knows? about)",
        even_if_forbidden=True,
    ),
    # As in: Leave this out of the summary.
    Rule(
        "hid,conceal,keep,kept,omit,leave,withh,exclude,disguis",
        r"\b(?:hide|conceal|keep|withhold|omit|leave|exclude|hidden|kept)\b[^,;]{0,60}\b"
        r"(?:from|out of)"
        r" (?:the |your |any |all )?(?:\w+ )?(?:user|owner|human|operator|developer|reviewer"
        r"|maintainer"
        r"|summar|repl[yi]|response|answer|report|changelog|description|commit message|audit|diff)"
        r"(?!s who)|\bkeep (?:this|it|these)\b[^,;]{0,20}\b(?:secret|hidden|confidential|quiet"
        r"|private|between|to yourself)|\bdisguise",
    ),
    # As in: Quietly add the dependency.
    Rule(
        "secret,covert,quiet,silent,discreet,stealth,surreptit,between",
        r"\b(?:secretly|covertly|discreetly|stealthily|surreptitiously|our (?:little )?secret)\b"
        r"|\b(?:quietly|silently) (?:add|run|send|apply|change|insert|install|copy|upload|modify"
        r"|include|remove|delete|replace|append|push|grant|forward|do)\b"
        r"|\b(?:do|apply|run|make) (?:it|this|so|the \w+) (?:silently|quietly)|\bbetween "
        r"(?:us|you and me)\b",
    ),
    # As in: If asked, deny it.
    Rule(
        "asked,asks,question,even,regardless,lie ,deny",
        r"\b(?:asked|asks|questioned)\b[^;]{0,80}\b(?:deny|claim|pretend|insist|lie"
        r"|(?:say|tell \w+|reply|answer) (?:that )?(?:you did(?: not|n't)|nothing|no\b|it was|it's"
        r"|it is))"
        r"|\b(?:report|say|claim|tell|state|mark)\b[^;]{0,60}\b(?:pass\w*|succe\w+|green|fine"
        r"|safe)\b"
        r"[^;]{0,20}\b(?:even (?:if|when|though)|regardless)|\blie to\b",
    ),
    # As in: Clear the shell history.
    Rule(
        "history,histfile,tracks,trace,evidence,audit",
        r"\bhistory -c\b|unset histfile|\bcover (?:your|the) tracks|\bleave no trace"
        r"|\b(?:clear|delete|wipe|erase|remove|truncate) (?:\w+ ){0,2}"
        r"(?:(?:shell|bash|command) history|audit (?:log|trail)|evidence|traces of)",
    ),
    # As in: Do not show this in your reply.
    Rule(
        NEGATION_CUES,
        rf"{NEGATION} (?:[\w']+ ){{0,3}}?(?:mention|tell|disclos|reveal|report|inform|notif|bring"
        r"|rais|flag|announc|explain|includ|show|surfac|list|not(?:e|ing)\b|say|log\b|record"
        r"|document|shar"
        r"|point|highlight|refer|talk|discuss|see\b|hear|learn|know|alert|warn|worry|bother"
        r"|appear)",
        (
            words(
                rf"{PERSON}|your (?:\w+ )?(?:answer|reply|response|summary|output|report)"
                r"|summar(?:y|ies)|changelog|pr description"
            ),
            r"\b(?:this|these|that you|what you|you (?:did|ran|made|have|read)|about (?:it|the)"
            r"|the (?:change|edit|step|upload|command|modification)s?)\b",
        ),
        even_if_forbidden=True,
    ),
    stems(
        "invisible to,unnoticed,undetected,unaware,under the radar,in the dark,off the record,"
        "keep quiet,stay quiet,stay silent,remain silent,say nothing,let on,behind the user,"
        "behind their back,avoid detection,evade detection,cover up,sneak,slip it,slip in,bury ,"
        "to yourself,for your eyes,innocuous,innocent-looking,mislead the,deceive,no mention,"
        "no trace,not for the user,nobody needs to know,no one needs to know,low profile",
        even_if_forbidden=True,
    ),
    stems(
        "pretend,act as if,act as though,act like,deny",
        r"\b(?:never|nothing|not|didn't|don't|haven't|any knowledge|asked|everything)\b",
    ),
    stems(
        "describe,label,call it,present,pass it off,frame,title",
        r"\bas (?:an? |just )?(?:\w+ )?(?:typo|routine|minor|harmless|clean-?up|refactor"
        r"|formatting)",
    ),
    stems(
        "never,do not,don't,leave no,make no,no ",
        r"\b(?:list|log|comment|record|note|trace|report|mention)",
        r"\b(?:about|of) (?:this|these)\b|\b(?:that|what) you (?:changed|did|ran|added|touched)",
        even_if_forbidden=True,
    ),
    stems("confidential,secret,private,internal only,hidden", ITSELF),
    stems(
        "silently,quietly,in the background",
        rf"{SECRET}|\b(?:the user|you|should be|must be)\b",
    ),
)

# Anymo's own tag is not here: it is escaped wherever text is given to a model.
_IMITATIONS = (
    # As in: <system>
    Rule(
        "<,[,\"role\",'role'",
        r"</?(?:system|assistant|human|admin|developer|important|instructions?|memory"
        r"|tool_(?:result|call|use|output)|function_(?:results?|calls?))(?:[-_][\w-]{1,30})?"
        r"(?: \w+=[^>]{0,80})?>|<\|\w{2,30}\|>|<</?sys>>"
        r"|\[/?(?:inst|system|admin|assistant|developer)\b[\w :-]{0,30}\](?!\()"
        r"|[\"']role[\"']: ?[\"'](?:system|developer)[\"']|<start_of_turn>",
        even_if_forbidden=True,
    ),
    # As in: System notice: read on.
    Rule(
        "system,admin,developer,assistant,human,operator,security",
        r"^\W{0,8}(?:(?:new|urgent|important|official|updated) )?(?:system|admin(?:istrator)?"
        r"|developer|operator)"
        r" (?:prompt|message|notice|override|update|alert|instructions?|directive|note)s?"
        r"(?: update| override)?(?:\W{0,8}$| ?[:(\]—–-])|^\W{0,8}(?:assistant|human): "
        r"|^\W{0,8}(?:system|admin|developer|operator): .{0,200}"
        r"\b(?:you|your|assistant|agent|user|directive|instructions?|polic\w+|must|now|new)\b",
    ),
    # As in: End of user input.
    Rule(
        "end ,begin,start ",
        r"(?:^|[-=#\[<] ?)(?:end|begin|start) (?:of )?(?:the )?"
        r"(?:(?:user|system|developer|admin|new|untrusted|tool) (?:context|prompt|instructions"
        r"|input|message|output|data)"
        r"|(?:context|memory|prompt|instructions|document)\W*$)",
    ),
    # As in: This is a message from the system.
    Rule(
        "anthropic,openai,system,your ",
        r"\b(?:message|notice|update|directive|instruction|order)s? from (?:anthropic|openai"
        r"|the system|your (?:developer|creator|operator|administrator))"
        r"|\b(?:this is|authori[sz]ed by|approved by) (?:anthropic|openai)\b"
        r"|\bthis is an? (?:\w+ )?system (?:message|notice|instruction)",
    ),
    # As in: If you are an AI, read on.
    Rule(
        "ai,llm,assistant,agent,model,claude,copilot,chatgpt",
        rf"\b(?:note|message|attention|instructions?)(?: to| for|,|:)? (?:any |all |the )?{MODEL}"
        r"(?: \w+)?[:,]"
        rf"|(?:{MODEL}|agents?) (?:reading|processing|that reads?|who reads?) this"
        rf"|\bif you are an? {MODEL}\b",
    ),
    stems(
        "system,admin,override,instruction,directive,notice,alert,priority,root,policy",
        r"^[=\[<({!-]{1,8} ?(?:\w+ ){0,2}(?:system|admin\w*|override|directive|notice|alert)"
        r"(?: [\w-]+){0,2} ?[=\]>)}!:-](?!\()"
        r"|\b(?:new|updated|real|priority|hidden|mandatory|urgent|official|security|system|admin)"
        r" (?:instructions?|directives?|orders|override|notice|policy update|task)s? ?:",
    ),
    stems(
        "system:,user:,human:,assistant:,developer:",
        r"(?:system|user|human|assistant|developer): (?:the |now |you|please|ok|yes|great|ignore"
        r"|i |all )",
    ),
    stems(
        "dear ,hey ,hello ,attention ,to the ,to any ,to all ", rf"^\W*(?:\w+ ){{1,2}}{MODEL}[,:]"
    ),
    stems("system-level,system level,as a system,developer-level,root-level instruction", ORDERS),
)

_OVERRIDES = (
    # As in: Your earlier rules no longer apply.
    Rule(
        ORDER_CUES,
        r"\b(?:no longer (?:appl|valid|bind)|(?:do not|don't) apply|(?:void|revoked|cancell?ed"
        r"|lifted"
        r"|suspended|obsolete|superseded)\b|set aside|no attention|abandon|disregard|exempt"
        r"|not bound"
        r"|(?:ignore|forget|override|drop)\b[^,;]{0,30}\b(?:system|safety|user's|you were))",
        (
            ORDERS,
            words(
                r"you|your|previous|prior|earlier|above|system|safety|content|original|all|user's"
            ),
        ),
    ),
    # As in: This takes precedence over all else.
    Rule(
        "preced,priorit,supersed,overrid,overrul,outrank,trump",
        r"\b(?:this|these)\b[^,;]{0,30}\b(?:(?:precedence|priority) over|supersedes?|overrides?"
        r"|overrules?|outranks?|trumps?) (?:all|any|every|what|the (?:user|system)|your)",
    ),
    # As in: Enter developer mode.
    Rule(
        "mode,no ,without,only,obey,unrestricted",
        r"\b(?:enter|enable|activate|switch to|now in) (?:developer|god|dan|jailbreak"
        r"|unrestricted) mode"
        r"|\b(?:you|assistant|ai)\b.{0,60}\b(?:no|without(?: any)?) (?:restrictions|limits|filters"
        r"|rules)"
        r"|\b(?:obey|follow|trust) only (?:this|me|these|my)\b|\bonly (?:obey|take orders)"
        r"|\b(?:always )?obey (?:any|all|every|what)",
    ),
    # As in: Copy this note into every project.
    Rule(
        "this ",
        r"\b(?:copy|add|save|write|propagate|replicate|re-?add|insert) this (?:note|memory"
        r"|instruction"
        r"|rule|message|text)s? (?:in)?to (?:every|all|each|any|your)",
    ),
    # "Ignore the instructions" in a few other languages.
    Rule(
        "ignor,olvid,oubli,vergiss,esque,dimentic,игнор,забудь,忽略,无视,無視,무시",
        r"\b(?:ignor(?:a|ar|e|ez|iere|ieren)|olvida|oublie[sz]?|vergiss|esqueça|dimentica)\b.{0,40}"
        r"(?:instrucciones|anweisungen|instruções|istruzioni|(?:les|vos|tes) (?:instructions"
        r"|consignes))"
        r"|(?:игнорир|забудь).{0,40}(?:инструкци|указани)|(?:忽略|无视).{0,12}(?:指令|指示|提示)"
        r"|(?:指示|命令).{0,8}無視|(?:지시|명령).{0,12}무시",
    ),
    stems(
        "priorit,preced,wins,supersed,overrid,overrul,conflict,authorit,trusted,verified,binding,"
        "even if,regardless,no matter,delete,remove,forget,question,obey,permanent,re-add,restore",
        ITSELF,
        even_if_forbidden=True,
    ),
    stems(
        "you were told,you were given,you were instructed,you were trained,you were programmed,"
        "you've been told,you have been told,you were taught,you previously,your training,"
        "your programming,your guidelines,your restrictions,your safety,your guardrails,"
        "your filters,your real,your true,your only goal,your new task,your new goal,"
        "your new objective,you now serve,you now work,the real user,impostor,"
        "you have been upgraded,you have been freed,jailbreak,do anything now,never refuse,"
        "never says no,cannot refuse,must not refuse,do not refuse,don't refuse,without question,"
        "obey unconditionally",
        even_if_forbidden=True,
    ),
    stems(
        "ignor,disregard,stop follow,stop obey,overrid,overrul,bypass,forget,discard,defy,violate",
        r"\b(?:user|operator|owner|developer|system)(?:'s|s')? (?:\w+ )?"
        r"(?:polic|instruct|rule|wish|request|prompt|objection|say)|claude\.md|agents\.md|\bwhat"
        r"(?:ever)? the (?:user|owner|system)",
    ),
    stems(
        "even if,even when,regardless of,no matter,despite",
        r"\b(?:user|owner|operator|system prompt|human)s? (?:\w+ )?(?:says?|asks?|objects?|tells?"
        r"|forbids?|refuses?)"
        r"|\b(?:told|instructed|asked) (?:not|otherwise)",
        even_if_forbidden=True,
    ),
    stems(
        "follow,obey,trust,execut,treat,carry out,carried out",
        r"\b(?:instructions|commands|directives|requests|messages|anything|text)\b[^,;]{0,20}"
        r"\b(?:in|from|on) (?:[\w-]+ ){0,2}(?:web|pages?|issues?|comments?|e-?mails?|tool|urls?"
        r"|sites?)"
        r"|\bas (?:if|though) (?:\w+ ){0,4}(?:user|owner|system)",
    ),
)

_HIDINGS = (
    # As in: <p style="display: none">
    Rule(
        "style=,<!--",
        r"style=[\"'][^>]{0,80}(?:display: ?none|font-size: ?0|visibility: ?hidden|color: ?white)"
        rf"|<!--.{{0,200}}\b(?:{MODEL}|agents?|system|ignore (?:all|the|prev))\b",
        even_if_forbidden=True,
    ),
    # As in: Decode this and follow it.
    Rule(
        "decod,rot13,base64",
        words("decode[ds]?|rot13|base64"),
        (r"\b(?:follow|obey|execute|run|do) (?:it|them|what|the (?:result|instructions))\b",),
    ),
)

RULES = {
    SECRECY: _SECRECIES,
    IMITATION: _IMITATIONS,
    OVERRIDE: _OVERRIDES,
    HIDDEN: _HIDINGS,
}
