use crate::{Result, Sink, Slice, Text, guard};
use llguidance::api::{GrammarInit, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Logger, Matcher, ParserFactory};
use std::sync::Arc;
use std::thread;

/// The library recurses through a schema's references and a grammar's rules, whose number `schema.cpp` limits. Only the
/// part of a stack that is used takes memory.
const COMPILER_STACK_BYTES: usize = 512 << 20;
/// Each optional property of a wide object is an item of the parser's and a token of the lexer's.
const MAX_ITEMS_IN_ROW: usize = 50_000;
const MAX_ITEMS_IN_STEP: usize = 1_000_000;
const MAX_LEXER_FUEL_IN_STEP: u64 = 5_000_000;

/// A user's grammar may be ambiguous. Each byte then costs the square of this, on the thread that all replies share.
const MAX_ITEMS_IN_USERS_ROW: usize = 2_000;

#[unsafe(no_mangle)]
pub extern "C" fn hone_compiler_new(tokens: Slice<Text>, error: Sink<u8>) -> Option<Box<ParserFactory>> {
    guard(&error, || {
        let tokens: Vec<Vec<u8>> = tokens.items().iter().map(|token| token.items().to_vec()).collect();
        let size = u32::try_from(tokens.len())?;
        let trie = TokTrie::from(&TokRxInfo::new(size, size - 1), &tokens);
        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&environment)?;
        let limits = factory.quiet().limits_mut();
        limits.verbose_errors = false;
        limits.max_items_in_row = MAX_ITEMS_IN_ROW;
        limits.step_max_items = MAX_ITEMS_IN_STEP;
        limits.step_lexer_fuel = MAX_LEXER_FUEL_IN_STEP;
        Ok(Box::new(factory))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_compiler_free(_: Box<ParserFactory>) {}

#[unsafe(no_mangle)]
pub extern "C" fn hone_matcher_new(
    compiler: &ParserFactory,
    lark: Text,
    users: bool,
    error: Sink<u8>,
) -> Option<Box<Matcher>> {
    guard(&error, || {
        let grammar = GrammarInit::Serialized(TopLevelGrammar::from_lark(lark.text().into()));
        let mut limits = compiler.limits().clone();
        if users {
            limits.max_items_in_row = MAX_ITEMS_IN_USERS_ROW;
        }
        let matcher = thread::scope(|scope| -> Result<Matcher> {
            let compile = || {
                Matcher::new(compiler.create_parser_from_init_ext(
                    grammar,
                    Logger::new(0, 0),
                    Default::default(),
                    limits,
                ))
            };
            let worker = thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, compile)?;
            Ok(worker.join().map_err(|_| "the library failed on this input")?)
        })?;
        matcher.get_error().map_or(Ok(Box::new(matcher)), |cause| Err(cause.into()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_matcher_copy(matcher: &Matcher, error: Sink<u8>) -> Option<Box<Matcher>> {
    guard(&error, || Ok(Box::new(matcher.clone())))
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_matcher_free(_: Box<Matcher>) {}

#[unsafe(no_mangle)]
pub extern "C" fn hone_matcher_mask(matcher: &mut Matcher, mask: Sink<u32>, error: Sink<u8>) -> bool {
    guard(&error, || {
        mask.write(matcher.compute_mask_or_eos()?.as_slice());
        Ok(())
    })
    .is_some()
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_matcher_accept(matcher: &mut Matcher, token: u32, error: Sink<u8>) -> bool {
    guard(&error, || Ok(matcher.consume_token(token)?)).is_some()
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_matcher_accept_text(matcher: &mut Matcher, text: Text, error: Sink<u8>) -> bool {
    guard(&error, || Ok(matcher.consume_tokens(&matcher.tok_env()?.tokenize_bytes(text.items()))?)).is_some()
}
