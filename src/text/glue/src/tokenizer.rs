use crate::{Result, Sink, Slice, Text, guard};
use tokenizers::models::{ModelWrapper, bpe, unigram::Unigram, wordpiece::WordPiece};
use tokenizers::normalizer::Range;
use tokenizers::{Model, NormalizedString, Normalizer, OffsetReferential, OffsetType};
use tokenizers::{PreTokenizedString, PreTokenizer, Tokenizer};

pub struct Encoder {
    pipeline: Tokenizer,
    model: ModelWrapper,
}

fn bpe_like(options: &bpe::BPE, vocabulary: bpe::Vocab, merges: &[Text]) -> Result<bpe::BPE> {
    let merges = merges.chunks_exact(2).map(|pair| (pair[0].text().into(), pair[1].text().into()));
    // The library's cache of words is per thread and never freed, and a server has many threads.
    let mut model = bpe::BPE::builder().vocab_and_merges(vocabulary, merges.collect()).cache_capacity(0).build()?;
    model.unk_token.clone_from(&options.unk_token);
    model.fuse_unk = options.fuse_unk;
    model.byte_fallback = options.byte_fallback;
    model.ignore_merges = options.ignore_merges;
    Ok(model)
}

fn word_piece_like(options: &WordPiece, vocabulary: bpe::Vocab) -> Result<WordPiece> {
    WordPiece::builder()
        .vocab(vocabulary)
        .unk_token(options.unk_token.clone())
        .continuing_subword_prefix(options.continuing_subword_prefix.clone())
        .max_input_chars_per_word(options.max_input_chars_per_word)
        .build()
}

/// The only token of `options` spells the unknown one.
fn unigram_like(options: &Unigram, tokens: &[Text], scores: &[f64]) -> Result<Unigram> {
    let pieces: Vec<(String, f64)> = tokens.iter().map(|token| token.text().into()).zip(scores.to_vec()).collect();
    let spelling = options.id_to_token(0);
    let unknown = pieces.iter().position(|piece| Some(&piece.0) == spelling.as_ref());
    Unigram::from(pieces, unknown, options.byte_fallback())
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_encoder_new(
    settings: Text,
    tokens: Slice<Text>,
    merges: Slice<Text>,
    scores: Slice<f64>,
    error: Sink<u8>,
) -> Option<Box<Encoder>> {
    guard(&error, || {
        let pipeline: Tokenizer = settings.text().parse()?;
        let vocabulary = || tokens.items().iter().zip(0..).map(|(token, id)| (token.text().into(), id)).collect();
        let model = match pipeline.get_model() {
            ModelWrapper::BPE(options) => bpe_like(options, vocabulary(), merges.items())?.into(),
            ModelWrapper::WordPiece(options) => word_piece_like(options, vocabulary())?.into(),
            ModelWrapper::Unigram(options) => unigram_like(options, tokens.items(), scores.items())?.into(),
            ModelWrapper::WordLevel(_) => return Err("its model is WordLevel".into()),
        };
        Ok(Box::new(Encoder { pipeline, model }))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_encoder_free(_: Box<Encoder>) {}

#[unsafe(no_mangle)]
pub extern "C" fn hone_encode(encoder: &Encoder, text: Text, first: bool, tokens: Sink<u32>, error: Sink<u8>) -> bool {
    guard(&error, || {
        // A pre-tokenizer tells the start of a prompt by its offset, so later parts are cut from a longer string.
        let mut normalized = if first {
            NormalizedString::from(&*text.text())
        } else {
            NormalizedString::from(format!(" {}", text.text())).slice(Range::Original(1..)).ok_or("no text")?
        };
        if let Some(normalizer) = encoder.pipeline.get_normalizer() {
            normalizer.normalize(&mut normalized)?;
        }
        let mut words = PreTokenizedString::from(normalized);
        if let Some(pre_tokenizer) = encoder.pipeline.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut words)?;
        }
        let mut ids = Vec::new();
        for (word, ..) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            ids.extend(encoder.model.tokenize(word)?.iter().map(|token| token.id));
        }
        tokens.write(&ids);
        Ok(())
    })
    .is_some()
}
