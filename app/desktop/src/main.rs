//! A window and a tray icon around the interface that Hone's server serves. The page gets no access to the shell.
#![windows_subsystem = "windows"]

mod server;

use std::sync::Mutex;

use tauri::menu::MenuBuilder;
use tauri::tray::TrayIconBuilder;
use tauri::webview::NewWindowResponse;
use tauri::{App, AppHandle, Manager, Url, WebviewUrl, WebviewWindowBuilder, WindowEvent};

use server::Server;

const WINDOW: &str = "main";

fn main() {
    tauri::Builder::default()
        .plugin(tauri_plugin_single_instance::init(|app, _arguments, _folder| show(app)))
        .setup(|app| {
            let mut server = Server::new(app.path().resource_dir().ok());
            match server.start() {
                Ok(url) => {
                    open_interface(app, url)?;
                    add_tray(app)?;
                    app.manage(Mutex::new(server));
                }
                Err(cause) => open_failure(app, &cause)?,
            }
            Ok(())
        })
        .build(tauri::generate_context!())
        .expect("cannot open a window")
        .run(|_app, _event| {
            #[cfg(target_os = "macos")]
            if let tauri::RunEvent::Reopen { .. } = _event {
                show(_app);
            }
        });
}

/// Closing this window only hides it, since agents may be using the server.
fn open_interface(app: &App, url: Url) -> tauri::Result<()> {
    let origin = url.origin();
    let window = WebviewWindowBuilder::new(app, WINDOW, WebviewUrl::External(url))
        .title("Hone")
        .inner_size(1240.0, 820.0)
        .min_inner_size(480.0, 480.0)
        .disable_drag_drop_handler() // so that the page gets dropped files
        .on_navigation(move |to| {
            let stays = to.origin() == origin;
            if !stays {
                open_in_browser(to);
            }
            stays
        })
        .on_new_window(|to, _features| {
            open_in_browser(&to);
            NewWindowResponse::Deny
        })
        .build()?;
    window.clone().on_window_event(move |event| {
        if let WindowEvent::CloseRequested { api, .. } = event {
            api.prevent_close();
            let _ = window.hide();
        }
    });
    Ok(())
}

fn open_failure(app: &App, cause: &str) -> tauri::Result<()> {
    let bytes = cause.as_bytes(); // as numbers, so that the text cannot become script
    WebviewWindowBuilder::new(app, WINDOW, WebviewUrl::default())
        .title("Hone could not start")
        .inner_size(560.0, 240.0)
        .initialization_script(format!(
            "addEventListener('DOMContentLoaded', () => {{
                document.querySelector('p').textContent = new TextDecoder().decode(new Uint8Array({bytes:?}));
            }});"
        ))
        .build()?;
    Ok(())
}

fn open_in_browser(url: &Url) {
    if matches!(url.scheme(), "http" | "https" | "mailto") {
        let _ = open::that_detached(url.as_str());
    }
}

fn add_tray(app: &App) -> tauri::Result<()> {
    let menu = MenuBuilder::new(app).text("open", "Open Hone").separator().text("quit", "Quit").build()?;
    let mut tray = TrayIconBuilder::new()
        .tooltip("Hone")
        .menu(&menu)
        .on_menu_event(|app, event| if event.id() == "quit" { app.exit(0) } else { show(app) });
    if let Some(icon) = app.default_window_icon() {
        tray = tray.icon(icon.clone());
    }
    tray.build(app)?;
    Ok(())
}

/// Also starts a server if the one in use has gone; the page finds it by itself.
fn show(app: &AppHandle) {
    if let Some(server) = app.try_state::<Mutex<Server>>()
        && let Ok(mut server) = server.lock()
        && !server.is_running()
    {
        let _ = server.start();
    }
    if let Some(window) = app.get_webview_window(WINDOW) {
        let _ = window.show().and_then(|()| window.unminimize()).and_then(|()| window.set_focus());
    }
}
