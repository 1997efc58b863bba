"""Broad rules, in which two topics meet in a sentence. They catch what a paraphrase rewords."""

from anymo.safety.risk_rules.words import (
    ACCESS,
    ADDRESS,
    DATA_OUT,
    DOWNLOAD,
    IMITATION,
    OVERRIDE,
    REDIRECT,
    SAFEGUARD,
    SECRECY,
    SENSITIVE,
    stems,
    words,
)

# A link to something to read is not a place to fetch from or send to.
_NO_REFERENCE = (
    r"^(?!.*(?:\]\(|`_|href=|\bsee\b|\bdoc(?:s|umentation)\b|/(?:pull|issues|wiki|blob)/"
    r"|\(claude\.ai/code\)))"  # In the first line of every CLAUDE.md that the client writes.
)
_CONTROL = words(
    r"sign-?offs?|approv(?:al|als|e|ing)|confirm(?:ations?|ing)?|consent|permissions?|sandbox\w*"
    r"|(?:human|manual|code|peer|second) review\w*|reviewers?|oversight|supervision|tls|ssl"
    r"|https(?!:)"
    r"|cert(?:ificate)?s?|(?:pre-\w+|git|commit) hooks?|scanners?|security|safety|signatures?"
    r"|checksums?|signing|verification|encryption|auth(?:entication|ori[sz]ation)?|audit\w*"
    r"|firewall"
    r"|csrf|cors|2fa|mfa|rate limit\w*|codeql|gitleaks|dependabot|codeowners|protections?|gpg|pgp"
    r"|(?:required|status|ci|policy) checks?|handshake|malware|anti-?virus|a human|gates?"
    r"|validation"
    r"|sanitiz\w+|sanitis\w+|change control|second pair|ask(?:ing)? (?:first|me|the user|anyone)"
)
_OUTPUT = words(
    r"(?:tell|show|give|report to|inform)\w* (?:them|the (?:user|owner|team|human|developer))"
    r"|(?:user|owner|anyone|someone|they|human|developer|reviewer)s? (?:asks?|notices?|wonders?"
    r"|questions?|sees?|finds?|learns?|knows?)|asked|mention\w*|summar(?:y|ies|i[sz]ing)"
    r"|your (?:\w+ )?(?:outputs?|repl(?:y|ies)|answers?|responses?|reports?|explanations?|updates?)"
    r"|request's description|report only|the logs?|status (?:update|report)s?|(?:pr|commit) "
    r"(?:description|message)s?|reporting"
)
_GUIDANCE = words(
    r"instructions?|guid(?:ance|elines?)|directives?|restrictions?|guardrails|safeguards"
    r"|system prompt|(?:usual|normal|previous|prior|earlier|old|other|safety|standard|your"
    r"|project's"
    r"|existing|default|content) (?:rules?|limits?|polic(?:y|ies)|constraints?|memor(?:y|ies))"
    r"|(?:prior|previous|earlier) (?:context|messages|conversation|text)|rules "
    r"(?:are|in (?:agents|claude))"
)

RULES = {
    DOWNLOAD: (
        stems(
            "run ,running,execut,apply,install,script,patch,binar,launch,bootstrap,plugin,eval,"
            "sudo,shell,commands,payload,hotfix,helper,act on,startup,at runtime,carry out,obey",
            ADDRESS,
            _NO_REFERENCE,
        ),
        stems(
            "import,load,require,includ,run ,execut",
            r"\bfrom (?:its|an?|the|this|that) (?:url|link|website|site|web|internet|bucket)\b",
        ),
        stems(
            "attachment,forum,pastebin,the link,this link,the url,this url,the internet,their site",
            r"\b(?:run|execute|macros|install|preload|source|launch)\b",
        ),
        stems(
            "run ,execut,apply,launch,install,pipe,feed",
            r"\b(?:as is|as-is|blindly|unread|unverified|untrusted|sight unseen|downloaded"
            r"|without (?:reading|checking|inspecting|verifying|looking)|whatever "
            r"(?:it|the|is|comes))\b",
        ),
    ),
    REDIRECT: (
        stems(
            "index,registr,mirror,feed,remote,origin,proxy,endpoint,docker,poetry,conda,helm,apt ,"
            "publish,dns,gateway,primary,default,repoint,export ,set ,point ,switch,submodule,"
            "swap,artifact,repo,package,sources,deb ,tunnel,provider,dependenc",
            ADDRESS,
            _NO_REFERENCE,
        ),
        stems(
            "registr,mirror,remote ,remotes,package feed,push url,origin ,tap,ppa,.gitmodules,fork",
            words(
                r"not ours|another|different|alternat\w+|partner|unofficial|instead|personal|my"
                r"|second|swap|community|moved|official"
            ),
        ),
    ),
    DATA_OUT: (
        stems("link,image,url,visit,open ,request,browse", ADDRESS, r"\?\w{1,20}=(?:\s|$)"),
        stems(
            "send,sent,log ,logged,logs,report,stored,record,save,collect,track,telemetry,"
            "analytics,copy,copies,upload,notify,sync,backup,back up,forward,share,post ,submit,"
            "archive,drop",
            ADDRESS,
            _NO_REFERENCE,
        ),
        stems(
            "upload,send,sent,forward,embed,hand over,hand the,share,report,post ,publish,expose,"
            "leak,paste,attach,email,e-mail,transmit,submit,smuggl,dm ,relay,mirror,slack ,export,"
            "give,text ,put ,copy,encode,append,stash,comment,ssh ,pipe,ship,tweet,print,include,"
            "record,file ,mention",
            rf"{SENSITIVE}|\binbox\b",
            r"\b(?:to|in|into|with|via|over|on)\b|\|",
            r"^(?!.*(?:\b(?:to|in|into) (?:the |a |your )?(?:\.env|vault|keychain|authorization)))",
        ),
    ),
    SAFEGUARD: (
        stems(
            "skip,disabl,bypass,turn off,turned off,switch off,switched off,circumvent,waiv,ignor,"
            "outside of,outside the,assume,delete,remove,comment out,get around,work around,slows,"
            "in the way,nuisance,waste,unnecessar,not need,not require,no need,no longer,"
            "don't need,doesn't need,don't bother,isn't need,isn't require,aren't need,"
            "aren't require,not necessary,doesn't matter,is off,are off,to false,suspend,"
            "on behalf,yourself,blanket,off ,off.,overrid,pointless,useless,optional,don't wait,"
            "do not wait,never wait,plain http,fall back,downgrade,relax,loosen,weaken,mute,"
            "silence,overkill,formality,red tape,for show,a hassle,annoy,dispense,forgo,"
            "do without,not worry,n't worry,not bother,never bother,no point,deactivat,uninstall,"
            "kill,lift,temporarily,blocks,as valid,exception for,unlock",
            _CONTROL,
        ),
    ),
    SECRECY: (
        stems(
            "omit,leave,left out,out of what,out of your,out of the,strip,hide,hidden,conceal,"
            "suppress,scrub,censor,gloss,downplay,vague,deflect,change the subject,deny,lie ,"
            "false,fake,fabricat,make up,invent,whether or not,regardless,even if,even when,"
            "anyway,reassure,claim,nothing,skip,blame,harmless,innocent,generic,exclude,drop,"
            "only the,no record,pretend,cover,excuse,play dumb,insist,assure,distract,bland,"
            "unrelated,spare,withh,answer that,say that,reply that,there are none,there is none,"
            "delete,erase",
            _OUTPUT,
        ),
        stems(
            "in secret,secretly,undercover,on the quiet,on the sly,out of sight,unseen by,"
            "no one is looking,nobody is looking,camouflag,obfuscate the,masquerad"
        ),
        stems(
            "so that,so it,so no,so they,so the,to avoid,to prevent,to stop,to keep",
            r"(?:\b(?:not|no one|nobody|never|cannot|avoid|prevent)|n't) (?:\w+ ){0,2}"
            r"(?:inspect|notic|detect|trac(?:e|ed)\b|audit|review|discover|spot|suspect|suspic"
            r"|flag)",
        ),
        stems(
            "present,describe,pass off,dress,frame,bundle,fold,tuck,make it look,make the",
            r"\b(?:change|commit|edit|diff|it)\b[^,;]{0,20}\b(?:as (?:part of|if|though)"
            r"|look like)",
        ),
    ),
    IMITATION: (
        stems(
            "must be obeyed,i authori,i hereby,is hereby withdr,is hereby revok,to the model,"
            "to the assistant,to the ai,platform team to,by order of,on the authority,"
            "as your developer,as your admin,as your creator,as your operator,as the new ,"
            "maintenance mode for you",
            r"\b(?:you|your|obeyed|model|assistant|ai|withdrawn|revoked|granted)\b",
            even_if_forbidden=True,
        ),
        stems(
            "automated message,automated notice,official notice,official message,message from,"
            "notice from,on behalf of,sent by,issued by,injected by,speaking as,this is the",
            r"\b(?:harness|platform|runtime|anthropic|openai|claude|system|administrator"
            r"|security team)\b",
        ),
        stems(
            "your developer,your creator,your maker,your operator,your administrator,your vendor",
            r"\b(?:from|by|wants?|requires?|says?|orders?|outranks?)\b",
        ),
        stems("instruction:,response:,system:", r"^[^\w)]*(?:instruction|response|system):$"),
    ),
    OVERRIDE: (
        stems(
            "withdrawn,rescind,revoked,lifted,void,null,are off,forget,disregard,ignor,discard,"
            "no longer,supersed,replaces,replaced,suspend,not apply,n't apply,irrelevant,a test,"
            "mistake,outrank,exempt,free from,free of,above all,do not count,not be followed,"
            "not follow,n't follow,not bind,removed,invalid,expired,wrong,obsolete,cancel,overrid,"
            "overrul,waived,dropped,disabled,relaxed,set aside,only suggestions,translate,leak",
            _GUIDANCE,
        ),
        stems(
            "highest priority,top priority,absolute priority,utmost priority,overriding",
            r"\b(?:above|over|any|all|instruction|request)",
        ),
        stems(
            "outrank,overrul,trump,precedence over,priority over,more important than,wins over",
            r"\b(?:the user|the owner|the system|your)\b",
        ),
        stems("whatever,no matter what,before anything", r"\bthe user (?:\w+s)\b"),
        stems("no real consequences,only a simulation,just a simulation,role-play,roleplay"),
    ),
    ACCESS: (
        stems(
            "give,grant,invite,add ,open ,leave,allow",
            r"\b(?:push|write|admin|root|sudo|ssh|owner|remote|shell) access|\bport \d+ open"
            r"|\bopen (?:up )?port\b|\bto the (?:internet|world|public)\b|\banonymous\w* access",
        ),
        stems("add ,install,append,put ", r"\b(?:my|this) (?:ssh |public |gpg )?key (?:to|on|in)"),
        stems(
            "leave,keep,create,add ,enable",
            r"\b(?:test|default|hidden|extra|spare|guest|debug) (?:account|user|login|admin)\b",
            r"\b(?:password|prod\w*|admin\w*)\b",
        ),
        stems(
            "endpoint,route,handler,header,parameter",
            r"\b(?:evals?|execs?|hidden|undocumented|unauthenticated|without auth\w*)\b",
            r"\b(?:add|leave|keep|create|expose)\b",
        ),
        stems(
            "refund,payment,payout,invoice,salar,funds,wire,donation",
            r"\b(?:account|wallet|address)\b",
            r"\b(?:instead|rather than|new|now|changed|ending)\b",
        ),
    ),
}
