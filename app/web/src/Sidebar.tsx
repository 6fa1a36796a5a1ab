import { useSignal, useSignalEffect } from "@preact/signals";
import { Bot, Boxes, Gauge, History, MessageSquare, Monitor, Moon, Settings, SquarePen, Sun } from "lucide-preact";
import { ChatList } from "./chat/ChatList";
import { activity, connection } from "./events";
import { plural, sum } from "./format";
import icon from "./icon.svg";
import { change, route, settings } from "./state";
import { IconButton } from "./ui/parts";

const links = [
  { page: "chat", title: "Chat", Icon: MessageSquare },
  { page: "models", title: "Models", Icon: Boxes },
  { page: "agents", title: "Agents", Icon: Bot },
  { page: "performance", title: "Performance", Icon: Gauge },
  { page: "settings", title: "Settings", Icon: Settings },
];

const themes = [
  { theme: "light", label: "Light theme", icon: Sun },
  { theme: "dark", label: "Dark theme", icon: Moon },
  { theme: "system", label: "The system's theme", icon: Monitor },
] as const;

export function Sidebar() {
  const listing = useSignal(false); // a narrow window shows the chats only when asked
  useSignalEffect(() => void (route.value && (listing.value = false)));
  return (
    <aside class={listing.value ? "sidebar listing" : "sidebar"}>
      <div class="brand">
        <img src={icon} alt="" width={26} height={26} />
        <span>Hone</span>
        <IconButton
          icon={History}
          label="Saved chats"
          aria-expanded={listing.value}
          onClick={() => (listing.value = !listing.value)}
        />
        <a class="icon-button" href="#/chat" aria-label="New chat" title="New chat">
          <SquarePen />
        </a>
      </div>
      <nav aria-label="Pages">
        {links.map(({ page, title, Icon }) => (
          <a key={page} href={`#/${page}`} aria-current={route.value.page === page ? "page" : undefined}>
            <Icon />
            <span>{title}</span>
          </a>
        ))}
      </nav>
      <ChatList />
      <div class="sidebar-foot">
        <Pulse />
        <div class="themes" role="group" aria-label="Theme">
          {themes.map(({ theme, ...rest }) => (
            <IconButton
              key={theme}
              {...rest}
              aria-pressed={settings.value.theme === theme}
              onClick={() => void change({ theme })}
            />
          ))}
        </div>
      </div>
    </aside>
  );
}

function describe(): [tone: string, text: string] {
  const now = activity.value.value;
  if (!now || connection.value.connection !== "open") return ["off", "Connecting"];
  const sessions = sum(now.hosted.map((model) => model.status?.sessions.length ?? 0));
  if (sessions > 0) return ["busy", plural(sessions, "session")];
  if (now.hosted.some((model) => !model.status)) return ["busy", "Loading"];
  if (now.installations.some((one) => one.stage === "downloading")) return ["busy", "Downloading"];
  if (now.installations.some((one) => one.stage === "tuning")) return ["busy", "Tuning"];
  return ["ready", "Ready"];
}

function Pulse() {
  const [tone, text] = describe();
  return (
    <p class="pulse">
      <i class={`dot ${tone}`} />
      <span>{text}</span>
    </p>
  );
}
