# The main subcommands, on synthesized audio. `make demo` runs this from the repository root.
TIER := light
include recipes/common.mk

all: demo/report.html demo/chapter.srt demo/run/model.safetensors
	@echo
	@echo "Open demo/report.html to see and hear the results, or play:"
	@echo "  demo/said.wav and demo/edited.wav   a sentence, and the same with one word changed"
	@echo "  demo/vocal.wav and demo/song.wav    demo/tune.mid sung, and with a backing"
	@echo "  demo/stems/ and demo/notes/         that song taken apart again"
	@echo "demo/clean.jsonl is the corpus, and demo/dropped.jsonl says why the rest was left out."

demo/corpus/manifest.jsonl:
	python -m scripts.demo_corpus demo/corpus

demo/clean.jsonl: demo/corpus/manifest.jsonl
	lemas align $< | lemas filter --rejects demo/dropped.jsonl -o $@

demo/chapter.srt: demo/corpus/manifest.jsonl
	lemas align demo/corpus/chapter.mp3 --text-file demo/corpus/chapter.txt --lang en --segment | lemas export -o $@

# Enough steps for the loss to decrease. docs/train-tts.md has a run that produces intelligible speech.
demo/run/model.safetensors: demo/clean.jsonl
	lemas train tts $< -d demo/run --config tiny --steps 20

demo/said.jsonl:
	@mkdir -p demo
	lemas synth --text "The meeting is on Monday, in the big room upstairs." --lang en -o demo/said.wav > $@

demo/edited.jsonl: demo/said.jsonl
	lemas edit $< --replace Monday Friday -o demo/edited.wav > $@

demo/vocal.jsonl:
	python -m scripts.demo_song score demo/tune.mid demo/lyrics.txt
	lemas sing demo/tune.mid --lyrics demo/lyrics.txt --lang en -o demo/vocal.wav > $@

demo/phrases.jsonl: demo/vocal.jsonl
	python -m scripts.demo_song mix demo/vocal.wav demo/song.wav
	lemas separate demo/song.wav -d demo/stems \
	  | lemas transcribe-notes --text-file demo/lyrics.txt --lang en -d demo/notes --picture -o $@

demo/report.html: demo/said.jsonl demo/edited.jsonl demo/vocal.jsonl demo/phrases.jsonl demo/clean.jsonl
	lemas eval $^ demo/dropped.jsonl --metrics mos --html $@ -o demo/scored.jsonl
