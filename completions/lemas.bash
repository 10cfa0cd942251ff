# Written by `make generated`; do not edit.
_lemas() {
    local word=${COMP_WORDS[COMP_CWORD]} offers=
    case "${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD - 1]} $word" in
        *" ${COMP_WORDS[0]} "*) offers="separate diarize align measure filter split transcribe-notes train synth edit sing eval import export models --help --version" ;;
        "separate --format "*) offers="wav flac mp3 m4a opus" ;;
        "separate --tier "*) offers="full light" ;;
        "separate --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "separate "*" -${word#-}") offers="--output -o --dir -d --format --dereverb --if-music --model --dereverb-model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "diarize --tier "*) offers="full light" ;;
        "diarize --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "diarize "*" -${word#-}") offers="--output -o --speakers --link --model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "align --tier "*) offers="full light" ;;
        "align --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "align "*" -${word#-}") offers="--output -o --text --text-file --lang --segment --segment-long --min-duration --max-duration --speakers --phones --paper --model --asr-model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "measure --tier "*) offers="full light" ;;
        "measure --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "measure "*" -${word#-}") offers="--output -o --skip --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "filter --preset "*) offers="eval" ;;
        "filter "*" -${word#-}") offers="--output -o --rejects --summary --where --unique --min-match --min-confidence --min-duration --max-duration --min-words --max-untranscribed --max-pause --min-rate --max-rate --characters --max-symbols --max-clipping --min-bandwidth --max-music --max-overlap --max-second-voice --min-snr --min-loudness --min-dnsmos --skip --no-defaults --preset --per-language --lang --root --shard --max-errors --force --quiet -q --debug --help" ;;
        "split "*" -${word#-}") offers="--output -o --dev --test --by --stratify --seed --root --shard --max-errors --force --quiet -q --debug --help" ;;
        "transcribe-notes --tier "*) offers="full light" ;;
        "transcribe-notes --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "transcribe-notes "*" -${word#-}") offers="--output -o --dir -d --text --text-file --reference-lyrics --no-lyrics --fill-words --lang --whole --merge --picture --tempo --model --pitch-model --align-model --asr-model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "train --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "train "*" -${word#-}") offers="--dir -d --config --steps --save-every --model --lora --cache --fsdp --lang --device --precision --seed --root --max-errors --quiet -q --debug --help" ;;
        "synth --format "*) offers="wav flac mp3 m4a opus" ;;
        "synth --subtitles "*) offers="srt vtt" ;;
        "synth --quality "*) offers="authors balanced fast draft" ;;
        "synth --variant "*) offers="v0 v1" ;;
        "synth --tier "*) offers="full light" ;;
        "synth --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "synth "*" -${word#-}") offers="--output -o --dir -d --format --stream --text --text-file --lang --prompt --prompt-text --prompt-lang --voice --cast --backing --speed --duration --say --words --subtitles --dry-run --check --tries --best-of --redo --quality --steps --guidance --sway --plain-mel --no-ref-audio --model --vocoder --vocab --variant --per-character --align-model --asr-model --speaker-model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "edit --format "*) offers="wav flac mp3 m4a opus" ;;
        "edit --editor "*) offers="codec infill light" ;;
        "edit --quality "*) offers="authors balanced fast draft" ;;
        "edit --variant "*) offers="v0 v1" ;;
        "edit --tier "*) offers="full light" ;;
        "edit --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "edit "*" -${word#-}") offers="--output -o --dir -d --format --text --text-file --new-text --new-text-file --replace --occurrence --remove-fillers --max-pause --cut --lang --say --dry-run --editor --check --tries --best-of --quality --steps --guidance --sway --model --vocoder --vocab --variant --per-character --align-model --asr-model --speaker-model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "sing --format "*) offers="wav flac mp3 m4a opus" ;;
        "sing --control "*) offers="score melody" ;;
        "sing --quality "*) offers="authors balanced fast draft" ;;
        "sing --tier "*) offers="full light" ;;
        "sing --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "sing "*" -${word#-}") offers="--output -o --dir -d --format --cover --lyrics --replace --vowel --lang --control --transpose --tempo --start --end --backing --verse --track --encoding --prompt --prompt-text --prompt-lang --prompt-notes --dry-run --check --tries --best-of --redo --quality --steps --guidance --model --sing-model --separate-model --dereverb-model --pitch-model --notes-model --align-model --asr-model --speaker-model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "eval --preset "*) offers="lemas seed-tts soulx-singer" ;;
        "eval --tier "*) offers="full light" ;;
        "eval --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "eval "*" -${word#-}") offers="--output -o --metrics --preset --generated --require --baseline --by --summary --markdown --junit --html --lang --asr-model --model --speaker-model --singmos-model --sheet-model --utmos-model --root --shard --max-errors --force --quiet -q --tier --device --precision --seed --jobs -j --devices --ray --debug --help" ;;
        "import "*" -${word#-}") offers="--format --from --output -o --column --audio --track --verse --encoding --dir -d --lang --speaker --speaker-from-folder --source --root --shard --max-errors --force --quiet -q --debug --help" ;;
        "export --audio-format "*) offers="wav flac mp3" ;;
        "export "*" -${word#-}") offers="--format --to --output -o --dir -d --audio-format --sample-rate --mono --loudness --shard-size --tempo --min-match --root --shard --max-errors --force --quiet -q --debug --help" ;;
        "models --tier "*) offers="full light" ;;
        "models --precision "*) offers="auto float32 bfloat16 float16 int8" ;;
        "models "*" -${word#-}") offers="--debug --json --tier --quiet -q --job --device --precision --help" ;;
        "models models "*) offers="list pull check" ;;
    esac
    COMPREPLY=($(compgen -W "$offers" -- "$word"))
}
complete -o default -F _lemas lemas
